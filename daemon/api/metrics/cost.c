#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/parse.h"
#include "daemon/api/metrics/cost.h"

static uint64_t process_memory(const char *pid) {
        static const char *const fields[] = { "\nRssAnon:", "\nRssShmem:", NULL };
        g_autofree char *path = g_build_filename("/proc", pid, "status", NULL), *text = NULL;
        uint64_t size = 0;

        if (!g_file_get_contents(path, &text, NULL, NULL))
                return 0;

        STRV_FOREACH (field, fields) {
                const char *line = strstr(text, *field);

                size += line ? strtoull(line + strlen(*field), NULL, 10) * KIB : 0;
        }
        return size;
}

static void cost_add_tree(Cost *cost, const char *pid) {
        g_autofree char *pattern = g_build_filename("/proc", pid, "task/*/children", NULL);
        glob_t lists = {};
        clockid_t clock;

        /* "self" reads as 0, which means this process. */
        if (clock_getcpuclockid(strtol(pid, NULL, 10), &clock) != 0)
                return;
        cost->cpu += clock_now(clock);
        cost->memory += process_memory(pid);
        cost->n_processes++;

        glob(pattern, GLOB_NOSORT, NULL, &lists);
        FOREACH_ARRAY (list, lists.gl_pathv, lists.gl_pathc) {
                g_autofree char *text = NULL;
                g_auto(GStrv) children =
                        g_file_get_contents(*list, &text, NULL, NULL) ? parse_list(text) : NULL;

                STRV_FOREACH (child, children)
                        cost_add_tree(cost, *child);
        }
        globfree(&lists);
}

static nsec_t timeval_to_nsec(struct timeval t) {
        return t.tv_sec * NSEC_PER_SEC + t.tv_usec * NSEC_PER_USEC;
}

Cost cost_measure(void) {
        struct rusage ended = {};

        getrusage(RUSAGE_CHILDREN, &ended);

        Cost cost = { .cpu = timeval_to_nsec(ended.ru_utime) + timeval_to_nsec(ended.ru_stime) };
        cost_add_tree(&cost, "self");
        return cost;
}
