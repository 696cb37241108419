/* The parts of history.py and history_variety.py that need the store itself. Figures are printed as NAME
 * VALUE. */
#include <inttypes.h>

#include "common/log.h"
#include "common/parse.h"
#include "daemon/query/query.h"
#include "tests/bench/history-week.h"

#define REPEATS 5

/* What Grafana's flame graph asks for. */
#define FLAME_NODES 16384

typedef enum Question {
        ASK_GROUPS,
        ASK_PROFILE,
        ASK_SERIES,
} Question;

static int ask(Store *store, Question question, const Selection *selection, Extent *ret, Error *error) {
        g_autoptr(Groups) groups = NULL;
        g_autoptr(Profile) profile = NULL;
        g_autoptr(Series) series = NULL;

        int r = question == ASK_GROUPS  ? query_groups(store, selection, &groups, error) :
                question == ASK_PROFILE ? query_profile(store, selection, FLAME_NODES, &profile, error) :
                                          query_series(store, selection, 0, &series, error);
        if (r >= 0)
                *ret = groups ? groups->extent : profile ? profile->extent : series->extent;
        return r;
}

static int time_compare(const void *a, const void *b) {
        return CMP(*(const nsec_t *) a, *(const nsec_t *) b);
}

static void print_median(const char *name, const char *kind, nsec_t *times) {
        qsort(times, REPEATS, sizeof(nsec_t), time_compare);
        nsec_t median = times[REPEATS / 2];
        printf("%s_%s_ms %.1f\n", name, kind, (double) median / NSEC_PER_MSEC);
}

static int time_queries(Store *store, nsec_t now, Error *error) {
        static const struct {
                const char *name;
                Question question;
                Parameter parameters[2];
        } cases[] = {
                { "minute", ASK_GROUPS, { { "from", "-60s" }, { "by", "cgroup" } } },
                { "web_hour", ASK_PROFILE, { { "from", "-1h" }, { "container", "web-0" } } },
                { "build_hour", ASK_PROFILE, { { "from", "-1h" }, { "container", "build-0" } } },
                { "flame_day", ASK_PROFILE, { { "from", "-24h" }, { "by", "" } } },
                { "series_day", ASK_SERIES, { { "from", "-24h" }, { "by", "container" } } },
        };

        FOREACH_ARRAY (item, cases, G_N_ELEMENTS(cases)) {
                g_autoptr(Selection) selection = NULL;
                nsec_t wall[REPEATS], cpu[REPEATS];
                Extent extent = {};

                int r = selection_parse(store, item->parameters, G_N_ELEMENTS(item->parameters), now,
                                        &selection, error);
                for (size_t i = 0; i < REPEATS && r >= 0; i++) {
                        wall[i] = -clock_now(CLOCK_MONOTONIC);
                        cpu[i] = -clock_now(CLOCK_THREAD_CPUTIME_ID);
                        r = ask(store, item->question, selection, &extent, error);
                        wall[i] += clock_now(CLOCK_MONOTONIC);
                        cpu[i] += clock_now(CLOCK_THREAD_CPUTIME_ID);
                }
                if (r < 0)
                        return r;

                print_median(item->name, "wall", wall);
                print_median(item->name, "cpu", cpu);
                printf("%s_samples %" PRIu64 "\n", item->name, extent.total.samples);
        }
        return 0;
}

/* Adds three minutes to the week first, so that the last one is in memory as on a running host. */
static int run_queries(const Config *config, HostModel model, nsec_t end, Error *error) {
        g_autoptr(Generator) generator = generator_new(model);
        g_autoptr(Store) store = NULL;
        nsec_t now = end + 33 * NSEC_PER_MINUTE;

        int r = store_open_sized(config, model.n_cpus, &store, error);
        if (r < 0)
                return r;

        generator_feed(generator, store, now - 3 * NSEC_PER_MINUTE, now);
        store_settle(store);
        return time_queries(store, now, error);
}

static void print_stack(void *userdata, const Sample *sample) {
        if (!sample->cgroup->container)
                return;

        fputs(sample->task->comm, stdout);
        for (size_t i = sample->n_frames; i > 0; i--)
                printf(";%s", sample->frames[i - 1]->name);
        puts(" 1");
}

static void print_stacks(void) {
        g_autoptr(Generator) generator = generator_new(
                (HostModel){ .seed = 1, .n_cpus = 4, .busy_cpus = 4, .frequency = 49, .n_containers = 4 });

        generator_observe(generator, (Observer){ print_stack });
        generator_feed(generator, NULL, 0, NSEC_PER_HOUR / 4);
}

int main(int argc, char *argv[]) {
        g_autoptr(Config) config = config_new();
        uint64_t n_containers, end;
        Error error;

        if (argc == 2 && g_str_equal(argv[1], "stacks")) {
                print_stacks();
                return 0;
        }
        if (argc != 5 || parse_unsigned(argv[3], 4, 100000, &n_containers) < 0 ||
            parse_unsigned(argv[4], 1, UINT32_MAX, &end) < 0) {
                log_error("Usage: bench-history stacks | generate|query DIRECTORY CONTAINERS END");
                return 2;
        }

        HostModel model = {
                .seed = 1, .n_cpus = 64, .busy_cpus = 32, .frequency = 49, .n_containers = n_containers
        };
        g_free(config->state_dir);
        config->state_dir = g_strdup(argv[2]);

        if ((g_str_equal(argv[1], "generate") ? week_generate : run_queries)(
                    config, model, (nsec_t) end * NSEC_PER_SEC, &error) < 0) {
                log_error("%s", error.message);
                return 1;
        }
        return 0;
}
