/* Runs perfd's collector and store, at the default settings, on a made-up host. tests/bench/scale.py drives
 * it.
 *
 *   bench-scale CPUS PROCESSES CGROUP-MOUNT CGROUP-PATTERN ORIGINALS-CGROUP STATE-DIR
 *
 * Each second it prints the status board as JSON, with the CPU time that making the records has taken. */

#include <err.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "daemon/collector/collector.h"
#include "daemon/status/status.h"
#include "tests/bench/scale/host.h"
#include "tests/bench/scale/library.h"

#define RECORDING_TIME (4 * NSEC_PER_SEC)

static void print_board(void) {
        FOREACH_POINTER (const StatusFigure, figure, status_figures())
                printf("%c\"%s.%s\": %" PRId64, figure == status_figures()->pdata[0] ? '{' : ',',
                       figure->section, figure->name, figure->value);
        printf(", \"host.lost\": %" PRIu64 ", \"host.cpu_ns\": %" PRId64 "}\n", host_lost(),
               clock_now(CLOCK_THREAD_CPUTIME_ID));
        fflush(stdout);
}

static void *run_host(void *unused) {
        pthread_setname_np(pthread_self(), "host");
        for (nsec_t printed = 0;; g_usleep(10 * G_TIME_SPAN_MILLISECOND)) {
                host_step();
                if (clock_now(CLOCK_MONOTONIC) > printed + NSEC_PER_SEC) {
                        printed = clock_now(CLOCK_MONOTONIC);
                        print_board();
                }
        }
        return NULL;
}

int main(int argc, char *argv[]) {
        Collector *collector;
        pthread_t thread;
        sd_event *loop;
        Store *store;
        Error error;

        if (argc != 7)
                return EXIT_FAILURE;

        /* As perfd sets it. */
        mallopt(M_ARENA_MAX, 2);

        HostSize size = { strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10),
                          cgroup_matches_find(argv[3], (char *[]){ argv[4], NULL }, SIZE_MAX) };
        g_autofree char *folder = g_strconcat(argv[3], argv[5], NULL);
        GPtrArray *originals = library_record(folder, RECORDING_TIME);
        FakeCpu *cpus = kernel_pretend(size.n_cpus);
        Config *config = config_new();

        g_free(config->state_dir);
        config->state_dir = g_strdup(argv[6]);
        if (sd_event_new(&loop) < 0)
                return EXIT_FAILURE;
        if (store_open_sized(config, size.n_cpus, &store, &error) < 0 ||
            collector_new(loop, config, store, &collector, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);

        host_start(size, cpus, originals);
        if (pthread_create(&thread, NULL, run_host, NULL) != 0)
                return EXIT_FAILURE;
        return sd_event_loop(loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
