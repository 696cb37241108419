#include <string.h>

#include "daemon/events/probes/place.h"
#include "daemon/events/probes/probe.h"
#include "daemon/events/sampling/sampling.h"

/* For a failure whose cure leaves the site as it was, such as a module that is loaded later. */
#define RETRY_INTERVAL (30 * NSEC_PER_SEC)

/* All that a placing depends on. */
typedef struct Circumstances {
        SiteIdentity site;
        TrackSizes track_sizes;
        uint64_t cpu_generation;
} Circumstances;

typedef struct PlaceJob {
        Job job;
        ProbeHost *host;
        Probe *probe; /* NULL once that has gone */
        ProbeSpec *spec;
        Hierarchy hierarchy;
        Worker *worker;
        Circumstances circumstances;
        bool unless_unchanged; /* The site is the one of last time, and if it still is, nothing is done. */
        char *last_reason;

        bool changed, finished;
        int result;
        Error error;
        Tap *tap;
} PlaceJob;

typedef struct CloseJob {
        Job job;
        Tap *tap;
} CloseJob;

struct Probe {
        ProbeHost *host;
        ProbeSpec *spec;
        uint64_t lane;
        nsec_t expires;

        ProbeState state;
        int error;
        char *reason;
        Circumstances circumstances;
        nsec_t retry_time;
        PlaceJob *job;

        Tap *tap;
        Sampling *sampling;
        Track *track; /* of one that is recorded, for all its life */
        OffCpuHold off_cpu;
        uint64_t earlier_count; /* of the taps that it had before */
};

/* It has no tap, and only adds its cgroup to those whose off-CPU time is sampled. */
static bool is_off_cpu_time(const ProbeSpec *spec) {
        return spec->kind == PROBE_OFF_CPU && spec->use == PROBE_STORED;
}

static void close_run(Job *job) {
        g_clear_pointer(&((CloseJob *) job)->tap, tap_free);
}

static void close_finish(Job *job) {
        close_run(job);
        g_free(job);
}

/* The kernel waits for a grace period over each descriptor. */
static void close_later(const ProbeHost *host, Tap *tap) {
        if (!tap)
                return;
        if (host->stopping) {
                tap_free(tap);
                return;
        }

        CloseJob *job = g_new(CloseJob, 1);
        *job = (CloseJob){ { LANE(LANE_PROBES, (uintptr_t) tap), .slow = true, .run = close_run,
                             .finish = close_finish },
                           tap };
        offload_submit(host->events->offload, &job->job);
}

static void place_run(Job *base) {
        PlaceJob *job = (PlaceJob *) base;
        const ProbeSpec *spec = job->spec;
        Circumstances *circumstances = &job->circumstances;
        _cleanup_(site_clear) Site site = SITE_NONE;

        job->result = site_find(spec, &job->hierarchy, &site, &job->error);
        job->changed = !job->unless_unchanged ||
                       memcmp(&site.identity, &circumstances->site, sizeof(SiteIdentity)) != 0 ||
                       (job->result < 0 && g_strcmp0(job->error.message, job->last_reason) != 0);
        circumstances->site = site.identity;
        if (job->result < 0 || !job->changed || is_off_cpu_time(spec))
                return;

        g_autofree char *folder =
                probe_spec_has_cgroup(spec) ? hierarchy_perf_folder(&job->hierarchy, spec->cgroup) : NULL;
        Placing placing = { spec, &site, job->worker,
                            .tap = { .name = spec->text,
                                     .cgroup_folder = folder,
                                     .counts_apart = spec->use == PROBE_STORED,
                                     .backward_ring_size = circumstances->track_sizes.ring,
                                     .backward_copy_size = circumstances->track_sizes.stack } };
        job->result = place_probe(&placing, &job->tap, &job->error);
}

static void place_job_free(PlaceJob *job) {
        if (job->probe)
                job->probe->job = NULL;
        close_later(job->host, job->tap);
        probe_spec_unref(job->spec);
        worker_unref(job->worker);
        g_free(job->last_reason);
        g_free(job);
}

static void place_finish(Job *base) {
        PlaceJob *job = (PlaceJob *) base;

        job->finished = true;
        if (job->probe && job->changed)
                mailbox_ring(job->host->mailbox);
        else
                place_job_free(job);
}

void probe_check(Probe *probe, nsec_t now) {
        ProbeHost *host = probe->host;
        const ProbeSpec *spec = probe->spec;
        Circumstances circumstances = { probe->circumstances.site,
                                        spec->use == PROBE_RECORDED ? host->track_sizes : (TrackSizes){},
                                        stream_set_cpu_generation(host->events->streams) };
        bool is_due = memcmp(&circumstances, &probe->circumstances, sizeof(circumstances)) != 0 ||
                      (probe->state != PROBE_ACTIVE && now >= probe->retry_time);

        if (probe->job || !(is_due || probe_spec_has_cgroup(spec) || probe_spec_has_file(spec)))
                return;

        probe->job = g_new(PlaceJob, 1);
        *probe->job = (PlaceJob){
                .job = { probe->lane, .slow = is_due, .run = place_run, .finish = place_finish },
                .host = host,
                .probe = probe,
                .spec = probe_spec_ref(probe->spec),
                .hierarchy = *cgroups_hierarchy(host->events->stages->cgroups),
                .worker = worker_ref(host->worker),
                .circumstances = circumstances,
                .unless_unchanged = !is_due,
                .last_reason = g_strdup(probe->reason),
        };
        offload_submit(host->events->offload, &probe->job->job);
}

static uint64_t probe_count(const Probe *probe) {
        return probe->earlier_count + (probe->tap ? tap_count(probe->tap) : 0) + probe->off_cpu.count;
}

static void probe_stop(Probe *probe) {
        g_clear_pointer(&probe->sampling, sampling_free);
        if (probe->track)
                track_stop(probe->track);
        probe->earlier_count = probe_count(probe);
        close_later(probe->host, g_steal_pointer(&probe->tap));
        if (probe->off_cpu.cgroup)
                off_cpu_release(probe->host->off_cpu, &probe->off_cpu);
        probe->off_cpu = (OffCpuHold){};
}

static int probe_hold_off_cpu(Probe *probe, Error *error) {
        probe->off_cpu.cgroup = probe->spec->cgroup;
        int r = off_cpu_hold(probe->host->off_cpu, &probe->off_cpu, error);
        if (r < 0)
                probe->off_cpu.cgroup = NULL;
        return r;
}

static int probe_start(Probe *probe, Tap *tap, Error *error) {
        const ProbeHost *host = probe->host;
        const ProbeSpec *spec = probe->spec;

        if (is_off_cpu_time(spec))
                return probe_hold_off_cpu(probe, error);

        probe->tap = tap;
        tap_start_counter(tap);
        int r = probe->track ? track_start(probe->track, host->events->streams, tap, error) :
                               sampling_new(host->events, spec->name, tap, &probe->sampling, error);
        if (r < 0)
                probe_stop(probe);
        return r;
}

void probe_settle(Probe *probe) {
        PlaceJob *job = probe->job;

        if (!job || !job->finished)
                return;

        probe_stop(probe);
        probe->error =
                job->result < 0 ? job->result : probe_start(probe, g_steal_pointer(&job->tap), &job->error);
        probe->state = probe->error < 0 ? PROBE_WAITING : PROBE_ACTIVE;
        g_free(probe->reason);
        probe->reason = probe->error < 0 ? g_utf8_make_valid(job->error.message, -1) : NULL;
        probe->circumstances = job->circumstances;
        probe->retry_time = clock_now(CLOCK_MONOTONIC) + RETRY_INTERVAL;
        place_job_free(job);
}

Probe *probe_new(ProbeHost *host, ProbeSpec *spec, nsec_t now) {
        Probe *probe = g_new(Probe, 1);

        *probe = (Probe){ .host = host,
                          .spec = probe_spec_ref(spec),
                          /* The file is what a job can get stuck on. */
                          .lane = LANE(LANE_PROBES,
                                       g_str_hash(spec->place ?: "") ^ g_str_hash(spec->cgroup ?: "")),
                          .expires = spec->lifetime > 0 ? now + spec->lifetime : 0 };
        if (spec->use == PROBE_RECORDED)
                probe->track = recorder_add_track(host->recorder, spec->name);
        probe_check(probe, now);
        return probe;
}

void probe_free(Probe *probe) {
        if (probe->job && probe->job->finished)
                place_job_free(probe->job);
        else if (probe->job)
                probe->job->probe = NULL;

        if (probe->track)
                recorder_remove_track(probe->host->recorder, g_steal_pointer(&probe->track));
        probe_stop(probe);
        probe_spec_unref(probe->spec);
        g_free(probe->reason);
        g_free(probe);
}

const ProbeSpec *probe_spec(const Probe *probe) {
        return probe->spec;
}

ProbeState probe_state(const Probe *probe) {
        return probe->state;
}

bool probe_has_expired(const Probe *probe, nsec_t now) {
        return probe->expires > 0 && now >= probe->expires;
}

ProbeReport probe_report(const Probe *probe) {
        return (ProbeReport){ probe_spec_ref(probe->spec), probe->state,
                              g_strdup(probe->reason),     probe->error,
                              probe_count(probe),          probe->expires };
}
