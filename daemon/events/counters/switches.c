#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "daemon/events/counters/switches.h"
#include "daemon/perf/event.h"
#include "daemon/perf/object.h"

/* Of those that switch between two walks. The others keep their counts for a later one. */
#define CGROUPS_MAX 8192
#define BATCH_SIZE 256

/* A walk costs about a microsecond a thread. */
#define THREADS_PER_SECOND 2048
#define WALK_SECONDS_RELAXED 5u
#define WALK_SECONDS_MAX 8u

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/events/switches.bpf"
};
static const BpfObject switches_object = { program, sizeof(program) };

typedef struct CpuCount {
        bool started;
        uint32_t n;
} CpuCount;

struct Switches {
        struct bpf_object *object;
        struct bpf_link *gone, *walk;
        int count_fd, cgroups_fd;

        nsec_t walked;
        uint64_t n_threads;
        int64_t n_unshared; /* below 0 where threads were read later than their CPUs */
        CpuCount cpus[];
};

static int walk(Switches *switches, nsec_t now) {
        switches->walked = now;
        return object_iterate(switches->walk, &switches->n_threads, sizeof(switches->n_threads));
}

static int switches_load(Switches *switches, bool by_cgroup) {
        struct bpf_object *object = switches->object = object_open(&switches_object);
        if (!object)
                return -errno;

        struct bpf_map *cgroups = bpf_object__find_map_by_name(object, "by_cgroup");
        int r = bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "queue_of_cpu"), cpu_count_possible()) ?:
                        bpf_map__set_max_entries(cgroups, CGROUPS_MAX) ?:
                                                                         object_load(object);
        if (r < 0)
                return r;

        switches->cgroups_fd = bpf_map__fd(cgroups);
        switches->count_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "perfd_switches"));
        if (!by_cgroup)
                return 0;
        return object_attach(object, "perfd_gone", &switches->gone)         ?:
                       object_attach(object, "perfd_walk", &switches->walk) ?:
                       walk(switches, clock_now(CLOCK_MONOTONIC));
}

int switches_new(const EventsHost *host, bool by_cgroup, Switches **ret, Error *error) {
        g_autoptr(Switches) switches = g_malloc0(sizeof(Switches) + cpu_count_possible() * sizeof(CpuCount));

        int r = host_check_thread_walk(host, error);
        if (r < 0)
                return r;

        r = switches_load(switches, by_cgroup);
        if (r < 0)
                return object_explain(r, "Linux 5.15 or later, CONFIG_FAIR_GROUP_SCHED", error);

        *ret = g_steal_pointer(&switches);
        return 0;
}

void switches_free(Switches *switches) {
        bpf_link__destroy(switches->gone);
        bpf_link__destroy(switches->walk);
        bpf_object__close(switches->object);
        g_free(switches);
}

uint64_t switches_take_cpu(Switches *switches, unsigned cpu) {
        CpuCount *count = &switches->cpus[cpu];
        uint64_t argument = cpu;
        struct bpf_test_run_opts run = { .sz = sizeof(run),
                                         .ctx_in = &argument,
                                         .ctx_size_in = sizeof(argument),
                                         .flags = count->started ? 0 : BPF_F_TEST_RUN_ON_CPU,
                                         .cpu = count->started ? 0 : cpu };

        if (bpf_prog_test_run_opts(switches->count_fd, &run) < 0)
                return 0;

        uint32_t n = count->started ? run.retval - count->n : 0;
        *count = (CpuCount){ true, run.retval };
        switches->n_unshared += n;
        return n;
}

bool switches_are_due(const Switches *switches, nsec_t now, Freshness freshness) {
        unsigned seconds =
                CLAMP(switches->n_threads / THREADS_PER_SECOND,
                      freshness == FRESHNESS_RELAXED ? WALK_SECONDS_RELAXED : 1, WALK_SECONDS_MAX);

        /* Sweeps can come a little early. */
        return switches->walk && (freshness == FRESHNESS_NOW ||
                                  now > switches->walked + seconds * NSEC_PER_SEC - NSEC_PER_SEC / 4);
}

void switches_take_cgroups(Switches *switches, nsec_t now, SwitchesVisit visit, void *userdata) {
        uint64_t ids[BATCH_SIZE], sums[BATCH_SIZE];
        nsec_t since = switches->walked;
        uint32_t bucket = 0;

        if (walk(switches, now) < 0)
                return;

        for (int r = 0; r == 0;) {
                uint32_t n = BATCH_SIZE;

                r = bpf_map_lookup_and_delete_batch(switches->cgroups_fd, &bucket, &bucket, ids, sums, &n,
                                                    NULL);
                for (uint32_t i = 0; i < n && (r == 0 || r == -ENOENT); i++) {
                        visit(userdata, ids[i], sums[i], since);
                        switches->n_unshared -= (int64_t) sums[i];
                }
        }

        /* The walk leaves out the idle tasks, and the kernel's other threads in the root. */
        if (switches->n_unshared > 0) {
                visit(userdata, ROOT_CGROUP_ID, switches->n_unshared, since);
                switches->n_unshared = 0;
        }
}
