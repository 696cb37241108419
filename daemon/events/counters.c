#include "daemon/events/counters.h"
#include "daemon/perf/event.h"
#include "daemon/status/status.h"

static const struct {
        const char *name;
        uint64_t config;
} events[] = {
        { "context-switches", PERF_COUNT_SW_CONTEXT_SWITCHES },
        { "cpu-migrations", PERF_COUNT_SW_CPU_MIGRATIONS },
        { "minor-faults", PERF_COUNT_SW_PAGE_FAULTS_MIN },
        { "major-faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ },
};

#define EVENT_COUNT G_N_ELEMENTS(events)

typedef struct GroupReading {
        uint64_t n, enabled, running, values[EVENT_COUNT];
} GroupReading;

/* One CPU's counters form a group, so that one read takes them all. */
typedef struct Group {
        int fds[EVENT_COUNT];
        size_t n_fds;
        GroupReading last;
} Group;

struct Counters {
        Store *store;
        unsigned n_cpus;
        Group groups[];
};

static void group_close(Group *group) {
        FOREACH_ARRAY (fd, group->fds, group->n_fds)
                close(*fd);
        *group = (Group){};
}

static void group_open(Group *group, unsigned cpu) {
        FOREACH_ARRAY (event, events, EVENT_COUNT) {
                struct perf_event_attr attr = {
                        .type = PERF_TYPE_SOFTWARE,
                        .config = event->config,
                        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
                                       PERF_FORMAT_TOTAL_TIME_RUNNING,
                };
                Error error;

                int r = event_open(&attr, cpu, -EBADF, group->n_fds > 0 ? group->fds[0] : -EBADF);
                if (r < 0) {
                        if (event_explain(r, event->name, &error) != -ENODEV)
                                status_feature_off("counters", "%s", error.message);
                        group_close(group);
                        return;
                }
                group->fds[group->n_fds++] = r;
        }
}

void counters_read(Counters *counters) {
        nsec_t now = clock_now(CLOCK_REALTIME);

        for (unsigned cpu = 0; cpu < counters->n_cpus; cpu++) {
                Group *group = &counters->groups[cpu];
                GroupReading reading;

                /* The clock of a CPU that has been offline stands still. */
                if (group->n_fds == 0 || read(group->fds[0], &reading, sizeof(reading)) != sizeof(reading) ||
                    reading.enabled == group->last.enabled) {
                        group_close(group);
                        group_open(group, cpu);
                        continue;
                }

                for (size_t i = 0; i < EVENT_COUNT; i++) {
                        uint64_t gain = reading.values[i] - group->last.values[i];

                        store_add_counter(
                                counters->store,
                                &(CounterReading){
                                        .time = now,
                                        .event = events[i].name,
                                        .cpu = cpu,
                                        .raw = gain,
                                        .value = gain,
                                        .enabled = (nsec_t) (reading.enabled - group->last.enabled),
                                        .running = (nsec_t) (reading.running - group->last.running),
                                });
                }
                group->last = reading;
        }
}

Counters *counters_new(Store *store) {
        unsigned n_cpus = cpu_count_possible();
        Counters *counters = g_malloc0(sizeof(Counters) + n_cpus * sizeof(Group));

        counters->store = store;
        counters->n_cpus = n_cpus;
        status_feature_on("counters");
        counters_read(counters);
        return counters;
}

void cpu_counters_free(Counters *counters) {
        FOREACH_ARRAY (group, counters->groups, counters->n_cpus)
                group_close(group);
        g_free(counters);
}
