#include <fcntl.h>
#include <string.h>

#include "daemon/config/probe-spec.h"
#include "daemon/events/counters/exact.h"
#include "daemon/status/status.h"

#define CGROUPS_MAX 256
#define DESCRIPTORS_MAX 16384
#define FEATURE "exact_counters"

STATUS_GAUGE(counters, exact_cgroups, "Cgroups that are counted exactly");

typedef struct Counted {
        char *path;
        uint64_t id;
        int fd;
        Bank **banks; /* by CPU */
        Gain *gains;  /* in the plan's order */
        bool found;   /* by the last search */
} Counted;

typedef struct SearchJob {
        Job job;
        ExactCounters *exact; /* NULL once that has gone */
        Hierarchy hierarchy;
        char **patterns;
        GArray *found; /* of Counted, with no banks yet */
} SearchJob;

struct ExactCounters {
        const EventsHost *host;
        const CounterPlan *plan;
        char **patterns;
        ExactHandover handover;
        unsigned n_cpus, cpu_generation;
        GArray *counted; /* by path, so that a cgroup comes before those below it */
        SearchJob *search;
};

static void counted_close(Counted *counted, unsigned n_cpus) {
        FOREACH_ARRAY (bank, counted->banks, n_cpus)
                g_clear_pointer(bank, bank_free);
}

static void counted_clear(Counted *counted, unsigned n_cpus) {
        counted_close(counted, n_cpus);
        fd_close(counted->fd);
        g_free(counted->path);
        g_free(counted->banks);
        g_free(counted->gains);
}

/* A counter that the machine lacks is no failure. */
static int counted_open(const ExactCounters *exact, Counted *counted) {
        int r = counted->fd;

        for (unsigned cpu = 0; counted->fd >= 0 && cpu < exact->n_cpus; cpu++) {
                counted->banks[cpu] = bank_open(exact->plan, cpu, counted->fd, NULL);
                FOREACH_ARRAY (counter, counted->banks[cpu]->counters, exact->plan->n)
                        if (counter->fd == -EMFILE)
                                r = -EMFILE;
        }
        return r;
}

static int counted_compare(const void *a, const void *b) {
        return strcmp(((const Counted *) a)->path, ((const Counted *) b)->path);
}

static void search_run(Job *job) {
        SearchJob *search = (SearchJob *) job;
        g_autoptr(GArray) matches =
                cgroup_matches_find(search->hierarchy.mount, search->patterns, CGROUPS_MAX + 1);

        search->found = g_array_new(false, false, sizeof(Counted));
        FOREACH_ARRAY (match, (CgroupMatch *) matches->data, matches->len) {
                g_autofree char *folder = hierarchy_perf_folder(&search->hierarchy, match->path);
                Counted counted = { g_steal_pointer(&match->path), match->id,
                                    negative_errno(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) };

                g_array_append_val(search->found, counted);
        }
}

/* Takes what it keeps out of found. */
static int take_found(ExactCounters *exact, Counted *found, GArray *opened, Error *error) {
        FOREACH_ARRAY (twin, (Counted *) opened->data, opened->len)
                if (twin->id == found->id)
                        return 0;
        FOREACH_ARRAY (counted, (Counted *) exact->counted->data, exact->counted->len)
                if (counted->id == found->id) {
                        counted->found = true;
                        return 0;
                }

        size_t limit = MIN(CGROUPS_MAX, DESCRIPTORS_MAX / (exact->n_cpus * exact->plan->n));
        if (exact->counted->len + opened->len >= limit)
                return error_set(error, E2BIG, "%s is past the limit of %zu cgroups", found->path, limit);

        found->banks = g_new0(Bank *, exact->n_cpus);
        found->gains = g_new0(Gain, exact->plan->n);
        found->found = true;
        int r = counted_open(exact, found);
        if (r < 0)
                return error_set(error, r,
                                 "cannot open %s in the hierarchy of the perf_event controller: %m",
                                 found->path);

        cgroups_add(exact->host->stages->cgroups, found->id, found->path, clock_now(CLOCK_MONOTONIC));
        g_array_append_val(opened, *found);
        *found = (Counted){ .fd = -EBADF };
        return 0;
}

/* Opening is slow, so the counts start only now, where the estimates end. */
static void take_over(ExactCounters *exact, const GArray *opened) {
        exact->handover.call(exact->handover.userdata);
        FOREACH_ARRAY (counted, (Counted *) opened->data, opened->len)
                FOREACH_ARRAY (bank, counted->banks, exact->n_cpus)
                        bank_read(*bank, (Gain[COUNTERS_MAX]){});

        g_array_append_vals(exact->counted, opened->data, opened->len);
        g_array_sort(exact->counted, counted_compare);
}

static void search_finish(Job *job) {
        g_autofree SearchJob *search = (SearchJob *) job;
        g_auto(GStrv) patterns = search->patterns;
        g_autoptr(GArray) found = search->found, opened = g_array_new(false, false, sizeof(Counted));
        ExactCounters *exact = search->exact;
        bool failed = false;
        Error error;

        if (exact)
                exact->search = NULL;
        if (!found)
                return;

        if (exact)
                FOREACH_ARRAY (counted, (Counted *) exact->counted->data, exact->counted->len)
                        counted->found = false;
        FOREACH_ARRAY (item, (Counted *) found->data, found->len) {
                failed |= exact && take_found(exact, item, opened, failed ? NULL : &error) < 0;
                counted_clear(item, exact ? exact->n_cpus : 0);
        }
        if (!exact)
                return;

        if (opened->len > 0)
                take_over(exact, opened);
        if (failed)
                status_feature_off(FEATURE, "%s, so it gets estimates", error.message);
        else
                status_feature_on(FEATURE);
}

static void search_start(ExactCounters *exact) {
        const Hierarchy *hierarchy = cgroups_hierarchy(exact->host->stages->cgroups);

        if (exact->search || !exact->patterns[0])
                return;
        if (!hierarchy->mount) {
                status_feature_off(FEATURE, "the host's cgroup tree is not at /sys/fs/cgroup");
                return;
        }

        exact->search = g_new(SearchJob, 1);
        *exact->search =
                (SearchJob){ { .lane = LANE(LANE_CGROUPS, 0), .run = search_run, .finish = search_finish },
                             exact,
                             *hierarchy,
                             g_strdupv(exact->patterns) };
        offload_submit(exact->host->offload, &exact->search->job);
}

static Counted *find_above(const ExactCounters *exact, const char *path, unsigned before) {
        for (unsigned i = before; path && i-- > 0;) {
                Counted *counted = &g_array_index(exact->counted, Counted, i);

                if (cgroup_path_is_within(path, counted->path))
                        return counted;
        }
        return NULL;
}

bool exact_counters_cover(const ExactCounters *exact, const CgroupLabels *cgroup) {
        const Counted *above = find_above(exact, cgroup->path, exact->counted->len);

        /* A service that was restarted has a new cgroup at the old path. */
        return above && (above->id == cgroup->id.inode || !g_str_equal(above->path, cgroup->path));
}

/* Queries add up the cgroups below one, so what a nested one counts comes off the one above it. The two are
 * read a moment apart, which can leave a debt for the next interval. */
static void read_all(ExactCounters *exact) {
        for (unsigned n = 0; n < exact->counted->len; n++) {
                Counted *counted = &g_array_index(exact->counted, Counted, n),
                        *above = find_above(exact, counted->path, n);
                Gain gains[COUNTERS_MAX] = {};

                FOREACH_ARRAY (bank, counted->banks, exact->n_cpus)
                        bank_read(*bank, gains);
                for (size_t i = 0; i < exact->plan->n; i++) {
                        gain_add(&counted->gains[i], gains[i]);
                        if (above)
                                gain_add(&above->gains[i], (Gain){ -gains[i].raw, -gains[i].value });
                }
        }
}

static void store_one(const ExactCounters *exact, Counted *counted, nsec_t now) {
        const Stages *stages = exact->host->stages;
        CgroupView cgroup = cgroups_get(stages->cgroups, counted->id, now);
        nsec_t time = clock_from_monotonic(CLOCK_REALTIME, now);

        for (size_t i = 0; i < exact->plan->n && !(cgroup.pending && counted->found); i++) {
                Gain *gain = &counted->gains[i];

                if ((int64_t) gain->raw < 0 || (int64_t) gain->value < 0)
                        continue;
                if (!cgroup.excluded)
                        gain_store(*gain, stages->store,
                                   (CounterReading){ time, exact->plan->counters[i].name, cgroup.labels });
                *gain = (Gain){};
        }
}

void exact_counters_store(ExactCounters *exact, nsec_t now) {
        unsigned cpu_generation = stream_set_cpu_generation(exact->host->streams);

        read_all(exact);
        for (unsigned n = exact->counted->len; n-- > 0;) {
                Counted *counted = &g_array_index(exact->counted, Counted, n);

                store_one(exact, counted, now);
                if (!counted->found) {
                        counted_clear(counted, exact->n_cpus);
                        g_array_remove_index(exact->counted, n);
                } else if (cpu_generation != exact->cpu_generation) {
                        counted_close(counted, exact->n_cpus);
                        counted_open(exact, counted);
                }
        }
        exact->cpu_generation = cpu_generation;
        status_set(&counters_exact_cgroups, exact->counted->len);
        search_start(exact);
}

ExactCounters *exact_counters_new(const EventsHost *host,
                                  const CounterPlan *plan,
                                  char **patterns,
                                  ExactHandover handover) {
        ExactCounters *exact = g_new(ExactCounters, 1);

        *exact = (ExactCounters){ host,
                                  plan,
                                  g_strdupv(patterns),
                                  handover,
                                  cpu_count_possible(),
                                  stream_set_cpu_generation(host->streams),
                                  g_array_new(false, false, sizeof(Counted)) };
        status_feature_forget(FEATURE);
        search_start(exact);
        return exact;
}

void exact_counters_free(ExactCounters *exact) {
        if (exact->search)
                exact->search->exact = NULL;
        FOREACH_ARRAY (counted, (Counted *) exact->counted->data, exact->counted->len)
                counted_clear(counted, exact->n_cpus);
        g_array_unref(exact->counted);
        g_strfreev(exact->patterns);
        g_free(exact);
}
