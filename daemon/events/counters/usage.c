#include <string.h>

#include "daemon/events/counters/limits.h"
#include "daemon/events/counters/usage.h"

/* A cgroup under a limit is read at every sweep, and the others this often. */
#define RELAXED_INTERVAL (5 * NSEC_PER_SEC)
#define SPREAD_SECONDS_MAX 8 /* that, and the wait for a sweep */
/* A tight limit leaves long gaps between samples. */
#define LIMITED_ACTIVE_FOR (10 * NSEC_PER_SEC)
#define FORGET_AFTER NSEC_PER_MINUTE
#define WATCHED_MAX 8192
/* Where more are due they take turns. Their files hold totals, so that costs only resolution. */
#define READS_PER_SWEEP_MAX 256

/* A cgroup that has been sampled, or that has just been made. */
typedef struct Watched {
        uint64_t id;
        nsec_t made; /* 0 unless that was seen, in which case its totals are known to begin at 0 */
        nsec_t seen;
        bool active; /* since it was last read */
        bool limited, due;

        nsec_t read;
        nsec_t pressure;
        GArray *throttled; /* of nsec_t: the totals of the cgroup, its parent and so on */
} Watched;

typedef struct Reading {
        Limits limits;
        bool reported; /* and not just above one that is */
} Reading;

typedef struct ReadJob {
        Job job;
        Usage *usage;
        const char *mount, *v1_mount;
        GHashTable *readings; /* by path */
        nsec_t time;          /* 0 if it never ran */
} ReadJob;

struct Usage {
        const EventsHost *host;
        const char *mount, *v1_mount;
        GHashTable *watched; /* by id */
        nsec_t relaxed_read;
        bool reading, stopped;
};

static void watched_free(void *p) {
        Watched *watched = p;

        g_clear_pointer(&watched->throttled, g_array_unref);
        g_free(watched);
}

static Watched *watch(Usage *usage, uint64_t id, nsec_t time) {
        Watched *watched = g_hash_table_lookup(usage->watched, GSIZE_TO_POINTER(id));

        if (!watched && id != 0 && g_hash_table_size(usage->watched) < WATCHED_MAX) {
                watched = g_new(Watched, 1);
                *watched = (Watched){ .id = id, .seen = time };
                g_hash_table_insert(usage->watched, GSIZE_TO_POINTER(id), watched);
        }
        return watched;
}

static void on_record(void *userdata, const Record *record) {
        Usage *usage = userdata;
        Watched *watched;

        /* The counters' own samples have no registers, and would make every cgroup that wakes up active. */
        if (record->type == PERF_RECORD_SAMPLE && record->sample.registers.abi) {
                watched = watch(usage, host_sampled_cgroup(usage->host, record), record->time);
                if (watched) {
                        watched->active = true;
                        watched->seen = record->time;
                }
        } else if (record->type == PERF_RECORD_CGROUP &&
                   cgroups_hierarchy(usage->host->stages->cgroups)->has_perf_events) {
                watched = watch(usage, record->cgroup.id, record->time);
                if (watched)
                        watched->made = record->time;
        }
}

/* Returns false at the root, which has no limit. */
static bool path_step_up(char *path) {
        *strrchr(path, '/') = '\0';
        return path[0] != '\0';
}

static void readings_add(GHashTable *readings, const char *reported_path) {
        g_autofree char *path = g_strdup(reported_path);
        bool reported = true;

        do {
                Reading *reading = g_hash_table_lookup(readings, path);

                if (!reading) {
                        reading = g_new0(Reading, 1);
                        g_hash_table_insert(readings, g_strdup(path), reading);
                }
                reading->reported |= reported;
                reported = false;
        } while (path_step_up(path));
}

static void read_one(void *path, void *value, void *userdata) {
        const ReadJob *job = userdata;
        Reading *reading = value;

        reading->limits = limits_read(job->mount, job->v1_mount, path, reading->reported);
}

static void job_run(Job *base) {
        ReadJob *job = (ReadJob *) base;

        job->time = clock_now(CLOCK_MONOTONIC);
        g_hash_table_foreach(job->readings, read_one, job);
}

/* Negative if not known. */
static nsec_t take_gain(nsec_t *last, nsec_t total) {
        nsec_t gain = *last >= 0 && total >= *last ? total - *last : -1;

        *last = total;
        return gain;
}

static bool were_made_together(const Usage *usage, const Watched *watched, uint64_t ancestor_id) {
        const Watched *ancestor = g_hash_table_lookup(usage->watched, GSIZE_TO_POINTER(ancestor_id));

        return ancestor && ancestor->made > 0 && watched->made > 0 &&
               watched->made < ancestor->made + NSEC_PER_SEC;
}

/* A pod's limit holds back its containers, but shows only in the pod's own files. */
static CgroupUsage
take_usage(const ReadJob *job, Watched *watched, const char *own_path, const Limits *own) {
        g_autofree char *path = g_strdup(own_path);
        CgroupUsage usage = {};
        unsigned level = 0;

        if (!watched->throttled) {
                watched->throttled = g_array_new(false, false, sizeof(nsec_t));
                watched->pressure = watched->made > 0 ? 0 : -1;
        }
        usage.pressure = take_gain(&watched->pressure, own->pressure);

        do {
                const Limits *limits = &((const Reading *) g_hash_table_lookup(job->readings, path))->limits;

                if (level == watched->throttled->len)
                        g_array_append_vals(
                                watched->throttled,
                                &(nsec_t){ were_made_together(job->usage, watched, limits->id) ? 0 : -1 },
                                1);

                nsec_t gain =
                        take_gain(&g_array_index(watched->throttled, nsec_t, level++), limits->throttled);
                usage.throttled = MAX(usage.throttled, gain);
                if (limits->millicores > 0)
                        usage.limit_millicores =
                                MIN(usage.limit_millicores ?: INT64_MAX, limits->millicores);
        } while (path_step_up(path));
        return usage;
}

/* Spread over the seconds that it stands for, so that a series has no spikes. Cgroups that have to take
 * turns are too many for that. */
static void store_spread(Store *store, CgroupUsage usage, nsec_t elapsed) {
        int64_t n = CLAMP((elapsed + NSEC_PER_SEC / 2) / NSEC_PER_SEC, 1, SPREAD_SECONDS_MAX);

        usage.time -= n * NSEC_PER_SEC;
        usage.throttled /= n;
        usage.pressure = usage.pressure < 0 ? -1 : usage.pressure / n;
        for (int64_t i = 0; i < n; i++) {
                usage.time += NSEC_PER_SEC;
                store_add_usage(store, &usage);
        }
}

static void store_one(void *path, void *value, void *userdata) {
        const ReadJob *job = userdata;
        const Reading *reading = value;
        const Stages *stages = job->usage->host->stages;

        Watched *watched = reading->reported ? watch(job->usage, reading->limits.id, job->time) : NULL;
        if (!watched)
                return;

        cgroups_add(stages->cgroups, watched->id, path, job->time);
        CgroupView cgroup = cgroups_get(stages->cgroups, watched->id, job->time);
        if (cgroup.pending || cgroup.excluded)
                return;

        CgroupUsage usage = take_usage(job, watched, path, &reading->limits);
        usage.time = clock_from_monotonic(CLOCK_REALTIME, job->time);
        usage.cgroup = cgroup.labels;
        store_spread(stages->store, usage,
                     watched->read > 0 && g_hash_table_size(job->readings) < READS_PER_SWEEP_MAX ?
                             job->time - watched->read :
                             0);
        watched->limited = usage.limit_millicores > 0;
        watched->read = job->time;
}

static void job_finish(Job *base) {
        g_autofree ReadJob *job = (ReadJob *) base;
        g_autoptr(GHashTable) readings = job->readings;

        job->usage->reading = false;
        if (job->time > 0 && !job->usage->stopped)
                g_hash_table_foreach(readings, store_one, job);
}

static bool is_due(const Watched *watched, nsec_t now, bool relaxed_are_due) {
        if (watched->limited)
                return now < watched->seen + LIMITED_ACTIVE_FOR;
        return watched->active && (relaxed_are_due || watched->read == 0);
}

static int compare_longest_unread(const void *a, const void *b) {
        return CMP((*(Watched *const *) a)->read, (*(Watched *const *) b)->read);
}

/* Also forgets those that have long been quiet. */
static GPtrArray *list_due(Usage *usage, nsec_t now) {
        bool relaxed_are_due = now > usage->relaxed_read + RELAXED_INTERVAL - NSEC_PER_SEC / 2;
        GPtrArray *due = g_ptr_array_new();
        GHashTableIter iterator;
        Watched *watched;

        if (relaxed_are_due)
                usage->relaxed_read = now;

        g_hash_table_iter_init(&iterator, usage->watched);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &watched)) {
                watched->due |= is_due(watched, now, relaxed_are_due);
                if (watched->due)
                        g_ptr_array_add(due, watched);
                else if (now > MAX(watched->seen, watched->read) + FORGET_AFTER)
                        g_hash_table_iter_remove(&iterator);
        }

        if (due->len > READS_PER_SWEEP_MAX) {
                g_ptr_array_sort(due, compare_longest_unread);
                g_ptr_array_set_size(due, READS_PER_SWEEP_MAX);
        }
        return due;
}

void usage_sweep(Usage *usage, nsec_t now) {
        if (usage->reading || !usage->mount)
                return;

        g_autoptr(GPtrArray) due = list_due(usage, now);
        g_autoptr(GHashTable) readings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

        FOREACH_POINTER (Watched, watched, due) {
                CgroupView cgroup = cgroups_get(usage->host->stages->cgroups, watched->id, now);

                watched->active = watched->due = cgroup.pending;
                if (cgroup.pending || cgroup.excluded || !cgroup.labels->path)
                        continue;
                readings_add(readings, cgroup.labels->path);
                if (cgroup.labels->container_path)
                        readings_add(readings, cgroup.labels->container_path);
        }
        if (g_hash_table_size(readings) == 0)
                return;

        ReadJob *job = g_new(ReadJob, 1);
        *job = (ReadJob){
                { .lane = LANE(LANE_CGROUPS, 0), .routine = true, .run = job_run, .finish = job_finish },
                usage,
                usage->mount,
                usage->v1_mount,
                g_steal_pointer(&readings)
        };
        usage->reading = true;
        offload_submit(usage->host->offload, &job->job);
}

Usage *usage_new(const EventsHost *host) {
        Usage *usage = g_new(Usage, 1);

        *usage = (Usage){
                .host = host,
                .mount = cgroups_hierarchy(host->stages->cgroups)->mount,
                .v1_mount = access(V1_CPU_MOUNT "/cpu.cfs_quota_us", F_OK) == 0 ? V1_CPU_MOUNT : NULL,
                .watched = g_hash_table_new_full(NULL, NULL, NULL, watched_free),
        };
        stream_set_observe(host->streams, on_record, usage);
        return usage;
}

void usage_stop(Usage *usage) {
        stream_set_observe(usage->host->streams, NULL, NULL);
        usage->stopped = true;
}

void usage_free(Usage *usage) {
        g_hash_table_unref(usage->watched);
        g_free(usage);
}
