#include "daemon/events/offcpu/offcpu.h"
#include "daemon/config/probe-spec.h"
#include "daemon/perf/object.h"
#include "daemon/status/status.h"

STATUS_GAUGE(off_cpu, cgroups, "Cgroups that are chosen for off-CPU time, and exist");

/* Loads the programs if need be, looks for the cgroups, and samples those that sleep. */
typedef struct SweepJob {
        Job job;
        OffCpu *off_cpu; /* NULL once it is not wanted */
        const char *mount;
        char **patterns;
        Sleeps *sleeps;
        GArray *found;
        int result;
        Error error;
} SweepJob;

struct OffCpu {
        const EventsHost *host;
        char **configured;
        GPtrArray *held; /* of OffCpuHold, which their holders own */

        Sleeps *sleeps;
        SleepIntake *intake;
        SweepJob *sweep;
        bool failed; /* and is not tried again until the next change */
};

static void sweep_run(Job *job) {
        SweepJob *sweep = (SweepJob *) job;
        uint64_t ids[SLEEP_CGROUPS_MAX];

        /* Nothing is chosen until the bells are in place. */
        if (!sweep->sleeps) {
                sweep->result = sleeps_new(&sweep->sleeps, &sweep->error);
                return;
        }

        sweep->found = cgroup_matches_find(sweep->mount, sweep->patterns, SLEEP_CGROUPS_MAX);
        for (unsigned i = 0; i < sweep->found->len; i++)
                ids[i] = g_array_index(sweep->found, CgroupMatch, i).id;
        sleeps_choose(sweep->sleeps, ids, sweep->found->len);

        int r = sleeps_sweep(sweep->sleeps);
        if (r < 0)
                sweep->result = error_set(&sweep->error, r, "cannot go through the threads: %m");
}

static void stop(OffCpu *off_cpu) {
        if (off_cpu->sweep)
                off_cpu->sweep->off_cpu = NULL;
        off_cpu->sweep = NULL;
        if (off_cpu->sleeps)
                sleeps_detach(off_cpu->sleeps);
        g_clear_pointer(&off_cpu->intake, sleep_intake_free);
        g_clear_pointer(&off_cpu->sleeps, sleeps_unref);
        status_set(&off_cpu_cgroups, 0);
}

static void fail(OffCpu *off_cpu, const Error *error) {
        stop(off_cpu);
        off_cpu->failed = true;
        status_feature_off(OFF_CPU_FEATURE, "%s", error->message);
}

static void take_sweep(OffCpu *off_cpu, SweepJob *sweep) {
        bool has_loaded = sweep->sleeps && !off_cpu->sleeps;

        off_cpu->sweep = NULL;
        if (has_loaded) {
                off_cpu->sleeps = sleeps_ref(sweep->sleeps);
                sweep->result = sleep_intake_new(off_cpu->host, off_cpu->sleeps, off_cpu->held,
                                                 &off_cpu->intake, &sweep->error);
        }

        if (sweep->result < 0)
                fail(off_cpu, &sweep->error);
        else if (has_loaded)
                off_cpu_sweep(off_cpu);
        else if (sweep->found) {
                status_set(&off_cpu_cgroups, sweep->found->len);
                status_feature_on(OFF_CPU_FEATURE);
        }
}

static void sweep_finish(Job *job) {
        g_autofree SweepJob *sweep = (SweepJob *) job;

        if (sweep->off_cpu)
                take_sweep(sweep->off_cpu, sweep);
        g_clear_pointer(&sweep->sleeps, sleeps_unref);
        g_clear_pointer(&sweep->found, g_array_unref);
        g_strfreev(sweep->patterns);
}

static bool is_wanted(const OffCpu *off_cpu) {
        return off_cpu->held->len > 0 || off_cpu->configured[0];
}

void off_cpu_sweep(OffCpu *off_cpu) {
        if (!is_wanted(off_cpu) || off_cpu->failed || off_cpu->sweep)
                return;

        g_autoptr(GStrvBuilder) patterns = g_strv_builder_new();
        g_strv_builder_addv(patterns, (const char **) off_cpu->configured);
        FOREACH_POINTER (const OffCpuHold, hold, off_cpu->held)
                g_strv_builder_add(patterns, hold->cgroup);

        off_cpu->sweep = g_new(SweepJob, 1);
        *off_cpu->sweep = (SweepJob){
                .job = { .lane = LANE(LANE_PROCESS, 0),
                         .slow = !off_cpu->sleeps,
                         .run = sweep_run,
                         .finish = sweep_finish },
                .off_cpu = off_cpu,
                .mount = cgroups_hierarchy(off_cpu->host->stages->cgroups)->mount,
                .patterns = g_strv_builder_end(patterns),
                .sleeps = off_cpu->sleeps ? sleeps_ref(off_cpu->sleeps) : NULL,
        };
        offload_submit(off_cpu->host->offload, &off_cpu->sweep->job);
}

static int check_host(const OffCpu *off_cpu, Error *error) {
        return host_check_thread_walk(off_cpu->host, error) ?: object_check_host(error);
}

static void follow_change(OffCpu *off_cpu) {
        Error error;

        off_cpu->failed = false;
        if (!is_wanted(off_cpu)) {
                stop(off_cpu);
                status_feature_forget(OFF_CPU_FEATURE);
        } else if (check_host(off_cpu, &error) < 0)
                fail(off_cpu, &error);
        else
                off_cpu_sweep(off_cpu);
}

void off_cpu_configure(OffCpu *off_cpu, const Config *config) {
        g_strfreev(off_cpu->configured);
        off_cpu->configured = g_strdupv(config->off_cpu_cgroups);
        follow_change(off_cpu);
}

int off_cpu_hold(OffCpu *off_cpu, OffCpuHold *hold, Error *error) {
        int r = check_host(off_cpu, error);
        if (r < 0)
                return r;

        g_ptr_array_add(off_cpu->held, hold);
        follow_change(off_cpu);
        return 0;
}

void off_cpu_release(OffCpu *off_cpu, OffCpuHold *hold) {
        g_ptr_array_remove(off_cpu->held, hold);
        follow_change(off_cpu);
}

OffCpu *off_cpu_new(const EventsHost *host) {
        OffCpu *off_cpu = g_new(OffCpu, 1);

        *off_cpu = (OffCpu){ host, .configured = g_new0(char *, 1), .held = g_ptr_array_new() };
        return off_cpu;
}

void off_cpu_free(OffCpu *off_cpu) {
        stop(off_cpu);
        g_strfreev(off_cpu->configured);
        g_ptr_array_unref(off_cpu->held);
        g_free(off_cpu);
}
