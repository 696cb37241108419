#include <sys/ioctl.h>

#include "daemon/events/catalog.h"
#include "daemon/events/sampling/sampling.h"
#include "daemon/status/status.h"

/* Samples a second: of the host, and the bounds for one CPU. */
#define HOST_RATE 2000u
#define CPU_RATE_MIN 20u
#define CPU_RATE_MAX 200u

/* A window ends after this long, or early when it has had a second's worth of samples. */
#define WINDOW (NSEC_PER_SEC * 3 / 4)

STATUS_COUNTER(events, samples, "Stack samples of probes and of the events under [events]");
STATUS_COUNTER(events,
               unsampled_hits,
               "Hits that were counted, but had no sample near enough to stand for them");

typedef struct CpuSampling {
        uint64_t period;
        uint64_t count;    /* the kernel's, as last seen */
        uint64_t credited; /* how much of it has been given out */

        /* The drain in progress. */
        unsigned n_samples, n_left;
        unsigned n_heirs; /* The last samples share the hits that came after them. */
        uint64_t last_count, tail;
        bool was_full;

        nsec_t window_start;
        uint64_t window_count;
        unsigned window_samples;
} CpuSampling;

struct Sampling {
        const EventsHost *host;
        const Tap *tap;
        Stream *stream;
        unsigned event, rate, cpu_generation;
        nsec_t covered_until;
        CpuSampling cpus[];
};

/* The hits after a drain's last sample go to that sample. The next one may come long after, from a task that
 * had no part in them. */
static void on_pass(void *userdata, const StreamPass *pass) {
        Sampling *sampling = userdata;
        CpuSampling *cpu = &sampling->cpus[pass->cpu];
        uint64_t reading[2];

        host_cover(sampling->host, sampling->event, &sampling->covered_until, pass->until);
        cpu->count = MAX(cpu->count, pass->last_count);
        if (!pass->has_later && (cpu->period > 1 || pass->was_full) &&
            read(sampling->tap->fds[pass->cpu], reading, sizeof(reading)) == sizeof(reading))
                cpu->count = MAX(cpu->count, reading[0]);

        cpu->n_samples = cpu->n_left = pass->n_samples;
        cpu->was_full = pass->was_full;
        cpu->n_heirs = pass->was_full ? (pass->n_samples + 1) / 2 : 1;
        cpu->last_count = MAX(pass->last_count, cpu->credited);
        cpu->tail = cpu->count - cpu->last_count;
}

static void on_record(void *userdata, Record *record) {
        Sampling *sampling = userdata;
        CpuSampling *cpu = &sampling->cpus[record->cpu];

        if (record->type != PERF_RECORD_SAMPLE || cpu->n_left == 0)
                return;

        uint64_t count = CLAMP(record->sample.count, cpu->credited, cpu->last_count);
        uint64_t inherited = cpu->n_left <= cpu->n_heirs ? cpu->tail / cpu->n_left : 0;
        uint64_t weight = count - cpu->credited + inherited;

        cpu->tail -= inherited;
        cpu->credited = --cpu->n_left > 0 ? count : cpu->count;
        if (weight > 0) {
                pipeline_add(sampling->host->pipeline, record, sampling->event, weight);
                status_add(&events_samples, 1);
        }
}

static void write_off(Sampling *sampling, CpuSampling *cpu) {
        uint64_t n = cpu->count - cpu->credited;

        if (n == 0)
                return;
        status_add(&events_unsampled_hits, (int64_t) n);
        store_add_lost(sampling->host->stages->store, sampling->event, clock_now(CLOCK_REALTIME), n);
        cpu->credited = cpu->count;
}

static void on_passed(void *userdata, unsigned number) {
        Sampling *sampling = userdata;
        CpuSampling *cpu = &sampling->cpus[number];
        nsec_t elapsed = sampling->covered_until - cpu->window_start;

        cpu->window_samples += cpu->n_samples;
        if (elapsed < WINDOW && cpu->window_samples < sampling->rate && !cpu->was_full)
                return;

        uint64_t period = period_adapt(cpu->period, cpu->count - cpu->window_count, elapsed, sampling->rate,
                                       sampling->tap->attr.sample_period);
        /* Hits were dropped, and only a period above 1 has the count read at each drain. */
        if (cpu->was_full)
                period = MAX(period, period_near((double) cpu->period * 2));

        /* A change makes the very next hit a sample, which must not inherit the end of an old flood. */
        if (period != cpu->period &&
            ioctl(sampling->tap->fds[number], PERF_EVENT_IOC_PERIOD, &period) >= 0) {
                if (period < cpu->period)
                        write_off(sampling, cpu);
                cpu->period = period;
        }
        cpu->window_start = sampling->covered_until;
        cpu->window_count = cpu->count;
        cpu->window_samples = 0;
}

int sampling_new(const EventsHost *host, const char *event, const Tap *tap, Sampling **ret, Error *error) {
        g_autoptr(Sampling) sampling = g_malloc0(sizeof(Sampling) + tap->n_cpus * sizeof(CpuSampling));
        StreamSpec spec = {
                .name = event,
                .attr = tap->attr,
                .ring_size = tap->ring_size,
                .fds = tap->fds,
                .userdata = sampling,
                .on_record = on_record,
                .on_pass = on_pass,
                .on_passed = on_passed,
        };

        sampling->host = host;
        sampling->tap = tap;
        sampling->event = store_add_event(host->stages->store, event,
                                          event_is_clock(&tap->attr) ? "nanoseconds" : "count");
        sampling->rate = CLAMP(HOST_RATE / cpu_count_online(), CPU_RATE_MIN, CPU_RATE_MAX);
        sampling->cpu_generation = stream_set_cpu_generation(host->streams);
        sampling->covered_until = clock_now(CLOCK_MONOTONIC);
        FOREACH_ARRAY (cpu, sampling->cpus, tap->n_cpus)
                *cpu = (CpuSampling){ tap->attr.sample_period, .window_start = sampling->covered_until };

        int r = stream_open(host->streams, &spec, &sampling->stream, error);
        if (r < 0)
                return r;

        /* A pinned event that finds no counter reads as an empty file. */
        FOREACH_ARRAY (fd, tap->fds, tap->attr.pinned ? tap->n_cpus : 0)
                if (read(*fd, (uint64_t[2]){}, 2 * sizeof(uint64_t)) == 0)
                        return error_set(error, EBUSY,
                                         "The PMU has no counter left for %s. Sample fewer hardware events.",
                                         event);

        *ret = g_steal_pointer(&sampling);
        return 0;
}

void sampling_free(Sampling *sampling) {
        FOREACH_ARRAY (fd, sampling->tap->fds, sampling->tap->n_cpus)
                if (*fd >= 0)
                        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
        g_clear_pointer(&sampling->stream, stream_free);
        g_free(sampling);
}

bool sampling_is_stale(const Sampling *sampling) {
        return sampling->cpu_generation != stream_set_cpu_generation(sampling->host->streams);
}
