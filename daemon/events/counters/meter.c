#include <string.h>
#include <sys/ioctl.h>

#include "daemon/events/counters/meter.h"
#include "daemon/status/status.h"

/* A sample takes 40 bytes. The ring holds half a second of two busy events, and wakes nobody for that. */
#define RING_SIZE (64 * KIB)
#define RING_WATERMARK (48 * KIB)

/* For each event and CPU. A PMU's interrupt costs far more than a software event's sample. */
#define SOFTWARE_SAMPLES_PER_SECOND 500
#define HARDWARE_SAMPLES_PER_SECOND 100

/* This many samples of one event mean a burst, which cannot wait for the next sweep. */
#define BURST_SAMPLES 1100
#define PERIOD_GROWTH_MAX 16
#define PERIOD_FALL_MAX 4

STATUS_COUNTER(counters, estimate_samples, "Samples with no stack that share out counters among cgroups");
STATUS_COUNTER(counters,
               missed_estimate_samples,
               "Such samples that found no room, which costs only precision");

typedef struct Mark {
        uint64_t cgroup_id;
        uint64_t n_samples;
} Mark;

/* One event's samples on one CPU since it was last settled. */
typedef struct Survey {
        GArray *marks;
        unsigned n_samples;
        Gain unshared; /* from intervals that had no sample */
} Survey;

typedef struct CpuMeter {
        Bank *bank;
        /* In the plan's order. */
        Gain *gains;
        Survey *surveys;
        uint64_t *periods;
        nsec_t settled;
        bool bursting;
} CpuMeter;

typedef struct Estimate {
        double raw, value;
} Estimate;

struct Meter {
        const EventsHost *host;
        const CounterPlan *plan;
        bool estimates;
        struct perf_event_attr ring_attr;
        Stream *stream;
        GHashTable *by_cgroup; /* of arrays of Estimate */
        nsec_t stored;
        unsigned n_cpus;
        CpuMeter cpus[];
};

/* A hardware counter that interrupts too often is throttled, and then stops counting. */
static uint64_t shortest_period(const struct perf_event_attr *attr) {
        if (!event_is_hardware(attr))
                return event_is_clock(attr) ? 0 : 1;
        if (attr->type != PERF_TYPE_HARDWARE)
                return 1000003;
        return attr->config == PERF_COUNT_HW_CACHE_MISSES || attr->config == PERF_COUNT_HW_BRANCH_MISSES ?
                       100003 :
                       10000019;
}

uint64_t meter_next_period(uint64_t period, uint64_t n_events, nsec_t elapsed, unsigned samples_per_second) {
        double wanted = (double) n_events * NSEC_PER_SEC / (double) MAX(elapsed, 1) / samples_per_second;
        double current = (double) period;

        /* A change interrupts the CPU, so small ones are not made. */
        if (wanted > current / 2 && wanted < MAX(current * 1.5, 2))
                return period;
        return period_near(CLAMP(wanted, current / PERIOD_FALL_MAX, current * PERIOD_GROWTH_MAX));
}

static void share_out(Meter *meter, size_t index, Survey *survey, Gain gain) {
        gain_add(&survey->unshared, gain);
        if (survey->n_samples == 0)
                return;

        FOREACH_ARRAY (mark, (const Mark *) survey->marks->data, survey->marks->len) {
                Estimate *estimates =
                        g_hash_table_lookup(meter->by_cgroup, GSIZE_TO_POINTER(mark->cgroup_id));
                double share = (double) mark->n_samples / survey->n_samples;

                if (!estimates) {
                        estimates = g_new0(Estimate, meter->plan->n);
                        g_hash_table_insert(meter->by_cgroup, GSIZE_TO_POINTER(mark->cgroup_id), estimates);
                }
                estimates[index].raw += share * (double) survey->unshared.raw;
                estimates[index].value += share * (double) survey->unshared.value;
        }
        status_add(&counters_estimate_samples, survey->n_samples);
        *survey = (Survey){ g_array_set_size(survey->marks, 0) };
}

/* Ends an interval. Periods change only here, so all the samples of one interval weigh the same. */
static void settle(Meter *meter, CpuMeter *cpu, nsec_t now) {
        Gain gains[COUNTERS_MAX];

        memset(gains, 0, meter->plan->n * sizeof(Gain));
        bank_read(cpu->bank, gains);

        for (size_t i = 0; i < meter->plan->n; i++) {
                const struct perf_event_attr *attr = &meter->plan->counters[i].attr;
                const Counter *counter = &cpu->bank->counters[i];

                gain_add(&cpu->gains[i], gains[i]);
                if (!counter->samples)
                        continue;
                share_out(meter, i, &cpu->surveys[i], gains[i]);

                uint64_t period = meter_next_period(cpu->periods[i], gains[i].raw, now - cpu->settled,
                                                    event_is_hardware(attr) ? HARDWARE_SAMPLES_PER_SECOND :
                                                                              SOFTWARE_SAMPLES_PER_SECOND);
                period = MAX(period, shortest_period(attr));
                if (period != cpu->periods[i] && ioctl(counter->fd, PERF_EVENT_IOC_PERIOD, &period) >= 0)
                        cpu->periods[i] = period;
        }
        cpu->settled = now;
        cpu->bursting = false;
}

static void survey_add(Survey *survey, uint64_t cgroup_id) {
        Mark *marks = (Mark *) survey->marks->data;
        unsigned n = survey->marks->len;

        survey->n_samples++;
        /* Mostly a few cgroups take turns. */
        for (unsigned i = n; i-- > 0 && n - i <= 4;)
                if (marks[i].cgroup_id == cgroup_id) {
                        marks[i].n_samples++;
                        return;
                }
        g_array_append_vals(survey->marks, &(Mark){ cgroup_id, 1 }, 1);
}

static void on_record(void *userdata, Record *record) {
        Meter *meter = userdata;
        CpuMeter *cpu = &meter->cpus[record->cpu];

        if (record->type == PERF_RECORD_LOST)
                status_add(&counters_missed_estimate_samples, (int64_t) record->n_lost);
        if (record->type != PERF_RECORD_SAMPLE)
                return;

        for (size_t i = 0; i < meter->plan->n; i++)
                if (cpu->bank->counters[i].id == record->sample.event_id) {
                        survey_add(&cpu->surveys[i], host_sampled_cgroup(meter->host, record));
                        cpu->bursting |= cpu->surveys[i].n_samples > BURST_SAMPLES;
                        return;
                }
}

static void on_passed(void *userdata, unsigned cpu) {
        Meter *meter = userdata;

        if (meter->cpus[cpu].bursting)
                settle(meter, &meter->cpus[cpu], clock_now(CLOCK_MONOTONIC));
}

/* Also when the CPU comes back online, without its old counters. */
static int on_open(void *userdata, unsigned number, int fd) {
        Meter *meter = userdata;
        const CounterPlan *plan = meter->plan;
        CpuMeter *cpu = &meter->cpus[number];

        if (cpu->bank)
                bank_free(cpu->bank);
        else {
                cpu->gains = g_new0(Gain, plan->n);
                cpu->surveys = g_new0(Survey, plan->n);
                cpu->periods = g_new0(uint64_t, plan->n);
                for (size_t i = 0; i < plan->n; i++) {
                        cpu->surveys[i].marks = g_array_new(false, false, sizeof(Mark));
                        cpu->periods[i] = meter->estimates ? shortest_period(&plan->counters[i].attr) : 0;
                }
        }
        cpu->bank = bank_open(plan, number, -EBADF, &(BankSampling){ fd, meter->ring_attr, cpu->periods });
        cpu->settled = clock_now(CLOCK_MONOTONIC);
        return 0;
}

static void report(const Meter *meter, size_t index) {
        const PlannedCounter *planned = &meter->plan->counters[index];
        int r = -ENODEV;
        Error error;

        FOREACH_ARRAY (cpu, meter->cpus, meter->n_cpus)
                if (cpu->bank && r < 0)
                        r = cpu->bank->counters[index].fd;
        if (r < 0)
                catalog_explain(r, planned->name, &planned->attr, &error);
        counter_report(planned->name, planned->is_default && event_is_hardware(&planned->attr),
                       r < 0 ? error.message : NULL);
}

int meter_new(const EventsHost *host, const CounterPlan *plan, bool estimates, Meter **ret, Error *error) {
        unsigned n_cpus = cpu_count_possible();
        g_autoptr(Meter) meter = g_malloc0(sizeof(Meter) + n_cpus * sizeof(CpuMeter));
        StreamSpec spec = {
                .name = "the counters",
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_DUMMY,
                          .sample_type = PERF_SAMPLE_CGROUP,
                          .wakeup_watermark = RING_WATERMARK },
                .ring_size = estimates ? RING_SIZE : 0,
                .userdata = meter,
                .on_record = on_record,
                .on_open = on_open,
                .on_passed = on_passed,
        };

        stream_complete_attr(&spec.attr, spec.ring_size);
        *meter = (Meter){ host,
                          plan,
                          estimates,
                          spec.attr,
                          .by_cgroup = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                          .stored = clock_now(CLOCK_MONOTONIC),
                          .n_cpus = n_cpus };

        int r = stream_open(host->streams, &spec, &meter->stream, error);
        if (r < 0)
                return r;

        for (size_t i = 0; i < plan->n; i++)
                report(meter, i);
        *ret = g_steal_pointer(&meter);
        return 0;
}

void meter_free(Meter *meter) {
        g_clear_pointer(&meter->stream, stream_free);
        FOREACH_ARRAY (cpu, meter->cpus, meter->n_cpus) {
                FOREACH_ARRAY (survey, cpu->surveys, meter->plan->n)
                        g_array_unref(survey->marks);
                g_clear_pointer(&cpu->bank, bank_free);
                g_free(cpu->gains);
                g_free(cpu->surveys);
                g_free(cpu->periods);
        }
        g_hash_table_unref(meter->by_cgroup);
        g_free(meter);
}

static void store_estimates(Meter *meter, const ExactCounters *exact, nsec_t now, nsec_t time) {
        const Stages *stages = meter->host->stages;
        nsec_t elapsed = now - meter->stored;
        GHashTableIter iterator;
        const Estimate *estimates;
        void *id;

        g_hash_table_iter_init(&iterator, meter->by_cgroup);
        while (g_hash_table_iter_next(&iterator, &id, (void **) &estimates)) {
                CgroupView cgroup = cgroups_get(stages->cgroups, GPOINTER_TO_SIZE(id), now);

                if (cgroup.pending)
                        continue;

                bool wanted = !cgroup.excluded && !exact_counters_cover(exact, cgroup.labels->path);
                for (size_t i = 0; wanted && i < meter->plan->n; i++) {
                        const Estimate *estimate = &estimates[i];

                        if (estimate->value >= 0.5)
                                gain_store((Gain){ (uint64_t) (estimate->raw + 0.5),
                                                   (uint64_t) (estimate->value + 0.5), elapsed,
                                                   (nsec_t) ((double) elapsed * estimate->raw /
                                                             estimate->value) },
                                           stages->store,
                                           (CounterReading){ time, meter->plan->counters[i].name,
                                                             cgroup.labels, .estimated = true });
                }
                g_hash_table_iter_remove(&iterator);
        }
}

void meter_store(Meter *meter, const ExactCounters *exact, nsec_t now) {
        nsec_t time = clock_from_monotonic(CLOCK_REALTIME, now);

        for (unsigned number = 0; number < meter->n_cpus; number++) {
                CpuMeter *cpu = &meter->cpus[number];

                if (!cpu->bank)
                        continue;
                settle(meter, cpu, clock_now(CLOCK_MONOTONIC));
                for (size_t i = 0; i < meter->plan->n; i++) {
                        gain_store(cpu->gains[i], meter->host->stages->store,
                                   (CounterReading){ time, meter->plan->counters[i].name, .cpu = number });
                        cpu->gains[i] = (Gain){};
                }
        }
        store_estimates(meter, exact, now, time);
        meter->stored = now;
}
