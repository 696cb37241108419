#include <string.h>
#include <sys/ioctl.h>

#include "daemon/events/counters/meter.h"
#include "daemon/events/counters/switches.h"
#include "daemon/status/status.h"

/* A sample takes 40 bytes. Only a burst fills a ring to its watermark between two drains. */
#define RING_SIZE_AT_HIGHEST_RATE (128 * KIB)
#define RING_SIZE (64 * KIB)
#define RING_SIZE_AT_LOWEST_RATE (16 * KIB)
#define SAMPLE_SIZE 40

/* Samples a second of each event: of the host, and the bounds for one CPU. */
#define HOST_RATE 800u
#define CPU_RATE_MIN 10u
#define CPU_RATE_MAX 100u

/* A cgroup that lasts gathers samples enough at that rate. A new one may soon be gone, so it raises the rate
 * for a while. */
#define KEEN_FACTOR 5
#define KEEN_FOR (5 * NSEC_PER_SEC)

/* A load that comes in bursts keeps about the period of its peaks, so that they wake nobody. */
#define PERIOD_FALL_MAX 2

/* Where more cgroups than this are active, each one's estimates are stored less often than at every sweep.
 */
#define CGROUPS_PER_SWEEP 128
#define SWEEPS_PER_TURN_MAX 10u

#define SPREAD_SECONDS_MAX 9

#define CHEAP_SWITCHES "scheduler_counts"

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
        Gain unshared;  /* from intervals that had no sample */
        nsec_t changed; /* when the period was, until the sample that this forces has come */
} Survey;

typedef struct CpuMeter {
        Bank *bank;
        /* In the plan's order. */
        Gain *gains;
        Survey *surveys;
        uint64_t *periods;
        nsec_t settled;
        unsigned n_samples;
} CpuMeter;

typedef struct Estimate {
        double raw, value;
} Estimate;

/* What a cgroup has been given since it was last stored. */
typedef struct Account {
        nsec_t since;
        nsec_t switches_since; /* 0 unless some of them are from before that */
        Estimate estimates[];  /* in the plan's order */
} Account;

struct Meter {
        const EventsHost *host;
        const CounterPlan *plan;
        bool estimates;
        struct perf_event_attr ring_attr;
        Stream *stream;
        Switches *switches; /* if set, it stands in for the plan's counter at this index */
        size_t switches_index;
        GHashTable *by_cgroup;  /* of Account */
        uint64_t newest_cgroup; /* The kernel numbers them as they are made. */
        uint64_t newest_walked; /* what that was at the last look at the threads' switches */
        nsec_t stored, keen_until;
        unsigned rate, n_sweeps, n_cpus;
        CpuMeter cpus[];
};

static Account *account_of(Meter *meter, uint64_t cgroup_id) {
        Account *account = g_hash_table_lookup(meter->by_cgroup, GSIZE_TO_POINTER(cgroup_id));

        if (!account) {
                account = g_malloc0(sizeof(Account) + meter->plan->n * sizeof(Estimate));
                account->since = meter->stored;
                g_hash_table_insert(meter->by_cgroup, GSIZE_TO_POINTER(cgroup_id), account);
        }
        return account;
}

static void on_switches(void *userdata, uint64_t cgroup_id, uint64_t n, nsec_t since) {
        Meter *meter = userdata;
        Account *account = account_of(meter, cgroup_id);
        Estimate *estimate = &account->estimates[meter->switches_index];

        if (account->switches_since == 0 && cgroup_id <= meter->newest_walked)
                account->switches_since = since;
        estimate->raw += (double) n;
        estimate->value += (double) n;
}

static void share_out(Meter *meter, size_t index, Survey *survey, Gain gain) {
        gain_add(&survey->unshared, gain);
        if (survey->n_samples == 0)
                return;

        FOREACH_ARRAY (mark, (const Mark *) survey->marks->data, survey->marks->len) {
                Estimate *estimate = &account_of(meter, mark->cgroup_id)->estimates[index];
                double share = (double) mark->n_samples / survey->n_samples;

                estimate->raw += share * (double) survey->unshared.raw;
                estimate->value += share * (double) survey->unshared.value;
        }
        status_add(&counters_estimate_samples, survey->n_samples);
        *survey = (Survey){ g_array_set_size(survey->marks, 0), .changed = survey->changed };
}

/* At a period of 1 a counter needs a twin, which doubles the cost of each event. These are too frequent. */
static uint64_t shortest_period(const struct perf_event_attr *attr) {
        bool is_frequent =
                attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                     attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN);

        return is_frequent ? period_near(2) : event_shortest_period(attr);
}

static uint64_t next_period(const Meter *meter,
                            const struct perf_event_attr *attr,
                            uint64_t period,
                            uint64_t n_events,
                            nsec_t since,
                            nsec_t now) {
        /* A PMU's interrupt costs far more than a software event's sample. */
        bool keen = now < meter->keen_until && !event_is_hardware(attr);
        unsigned rate = keen                    ? meter->rate * KEEN_FACTOR :
                        event_is_hardware(attr) ? meter->rate / 2 :
                                                  meter->rate;
        /* An interval that a burst cut short says little about the other events. */
        unsigned fall = now - since < NSEC_PER_SEC / 2 ? 1 :
                        keen                           ? PERIOD_FALL_MAX * KEEN_FACTOR :
                                                         PERIOD_FALL_MAX;

        return period_adapt(period, n_events, now - since, rate, MAX(shortest_period(attr), period / fall));
}

/* Ends an interval. Periods change only here, so all the samples of one interval weigh the same. */
static void settle(Meter *meter, CpuMeter *cpu, nsec_t now) {
        Gain gains[COUNTERS_MAX];

        memset(gains, 0, meter->plan->n * sizeof(Gain));
        bank_read(cpu->bank, gains);
        if (meter->switches)
                gains[meter->switches_index] =
                        gain_scaled(switches_take_cpu(meter->switches, cpu - meter->cpus),
                                    now - cpu->settled, now - cpu->settled);

        for (size_t i = 0; i < meter->plan->n; i++) {
                const struct perf_event_attr *attr = &meter->plan->counters[i].attr;
                const Counter *counter = &cpu->bank->counters[i];

                gain_add(&cpu->gains[i], gains[i]);
                if (counter->sampling_fd < 0)
                        continue;
                share_out(meter, i, &cpu->surveys[i], gains[i]);

                uint64_t period = next_period(meter, attr, cpu->periods[i], gains[i].raw, cpu->settled, now);
                if (period != cpu->periods[i] &&
                    ioctl(counter->sampling_fd, PERF_EVENT_IOC_PERIOD, &period) >= 0) {
                        cpu->periods[i] = period;
                        cpu->surveys[i].changed = period > 1 && !event_is_hardware(attr) ? now : 0;
                }
        }
        cpu->settled = now;
        cpu->n_samples = 0;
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

        uint64_t cgroup_id = host_sampled_cgroup(meter->host, record);
        if (cgroup_id > meter->newest_cgroup) {
                meter->newest_cgroup = cgroup_id;
                meter->keen_until = record->time + KEEN_FOR;
        }

        cpu->n_samples++;
        for (size_t i = 0; i < meter->plan->n; i++) {
                Survey *survey = &cpu->surveys[i];

                if (cpu->bank->counters[i].id != record->sample.event_id)
                        continue;
                /* The first event after a change is always sampled, and is often perfd's own. */
                if (survey->changed > 0 && record->time >= survey->changed)
                        survey->changed = 0;
                else
                        survey_add(survey, cgroup_id);
                return;
        }
}

static void on_passed(void *userdata, unsigned cpu) {
        Meter *meter = userdata;

        /* A burst cannot wait for the next sweep. */
        if (meter->cpus[cpu].n_samples * SAMPLE_SIZE > meter->ring_attr.wakeup_watermark * 7 / 8)
                settle(meter, &meter->cpus[cpu], clock_now(CLOCK_MONOTONIC));
}

/* Also when the CPU comes back online, without its old counters. */
static int on_open(void *userdata, unsigned number, int fd) {
        Meter *meter = userdata;
        const CounterPlan *plan = meter->plan;
        CpuMeter *cpu = &meter->cpus[number];
        bool is_new = !cpu->bank;

        if (!is_new)
                bank_free(cpu->bank);
        else {
                cpu->gains = g_new0(Gain, plan->n);
                cpu->surveys = g_new0(Survey, plan->n);
                cpu->periods = g_new0(uint64_t, plan->n);
                for (size_t i = 0; i < plan->n; i++) {
                        const struct perf_event_attr *attr = &plan->counters[i].attr;

                        cpu->surveys[i].marks = g_array_new(false, false, sizeof(Mark));
                        cpu->periods[i] =
                                meter->estimates && !event_is_clock(attr) ? shortest_period(attr) : 0;
                }
        }
        cpu->bank = bank_open(
                plan, number, -EBADF,
                &(BankSampling){ fd, meter->ring_attr.sample_type, cpu->periods,
                                 meter->switches ? &plan->counters[meter->switches_index] : NULL });
        if (meter->switches && is_new)
                switches_take_cpu(meter->switches, number);
        cpu->settled = clock_now(CLOCK_MONOTONIC);
        return 0;
}

static void report(const Meter *meter, size_t index) {
        const PlannedCounter *planned = &meter->plan->counters[index];
        int r = meter->switches && index == meter->switches_index ? 0 : -ENODEV;
        Error error;

        FOREACH_ARRAY (cpu, meter->cpus, meter->n_cpus)
                if (cpu->bank && r < 0)
                        r = cpu->bank->counters[index].fd;
        if (r < 0)
                catalog_explain(r, planned->name, &planned->attr, &error);
        counter_report(planned->name, planned->is_default && event_is_hardware(&planned->attr),
                       r < 0 ? error.message : NULL);
}

/* Not where the config has put them in a group of its own. */
static void find_switches(Meter *meter) {
        Error error;

        status_feature_forget(CHEAP_SWITCHES);
        FOREACH_ARRAY (counter, meter->plan->counters, meter->plan->n) {
                if (!counter->is_default || !g_str_equal(counter->name, "context-switches"))
                        continue;

                meter->switches_index = counter - meter->plan->counters;
                if (switches_new(meter->host, meter->estimates, &meter->switches, &error) >= 0)
                        status_feature_on(CHEAP_SWITCHES);
                else
                        status_feature_absent(CHEAP_SWITCHES,
                                              "%s A perf event counts context switches instead.",
                                              error.message);
        }
}

int meter_new(const EventsHost *host, const CounterPlan *plan, bool estimates, Meter **ret, Error *error) {
        unsigned n_cpus = cpu_count_possible(),
                 rate = CLAMP(HOST_RATE / cpu_count_online(), CPU_RATE_MIN, CPU_RATE_MAX);
        size_t ring_size = rate == CPU_RATE_MAX ? RING_SIZE_AT_HIGHEST_RATE :
                           rate > CPU_RATE_MIN  ? RING_SIZE :
                                                  RING_SIZE_AT_LOWEST_RATE;
        g_autoptr(Meter) meter = g_malloc0(sizeof(Meter) + n_cpus * sizeof(CpuMeter));
        StreamSpec spec = {
                .name = "the counters",
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_DUMMY,
                          .sample_type = PERF_SAMPLE_CGROUP,
                          .wakeup_watermark = MIN(ring_size, RING_SIZE) * 3 / 4 },
                .ring_size = estimates ? ring_size : 0,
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
                          .rate = rate,
                          .n_cpus = n_cpus };

        find_switches(meter);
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
        g_clear_pointer(&meter->switches, switches_free);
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

/* Evenly over the seconds that it stands for, so that a range gets its share. */
static void store_spread(Store *store, Gain gain, CounterReading reading) {
        int64_t n = CLAMP((gain.enabled + NSEC_PER_SEC / 2) / NSEC_PER_SEC, 1, SPREAD_SECONDS_MAX);

        if (reading.estimated)
                n = MIN(n, (int64_t) gain.value);
        for (; n > 0; n--, reading.time -= NSEC_PER_SEC) {
                Gain part = { gain.raw / n, gain.value / n, gain.enabled / n, gain.running / n };

                gain_store(part, store, reading);
                gain = (Gain){ gain.raw - part.raw, gain.value - part.value, gain.enabled - part.enabled,
                               gain.running - part.running };
        }
}

static void store_account(
        const Meter *meter, const Account *account, CounterReading reading, nsec_t now, bool may_spread) {
        Store *store = meter->host->stages->store;

        for (size_t i = 0; i < meter->plan->n; i++) {
                const Estimate *estimate = &account->estimates[i];
                bool is_walked = i == meter->switches_index && account->switches_since > 0;
                nsec_t elapsed = now - (is_walked ? account->switches_since : account->since);

                if (estimate->value < 0.5)
                        continue;

                Gain gain = { (uint64_t) (estimate->raw + 0.5), (uint64_t) (estimate->value + 0.5), elapsed,
                              (nsec_t) ((double) elapsed * (estimate->raw / estimate->value)) };
                reading.event = meter->plan->counters[i].name;
                if (may_spread)
                        store_spread(store, gain, reading);
                else
                        gain_store(gain, store, reading);
        }
}

static void store_estimates(Meter *meter, const ExactCounters *exact, nsec_t now, Freshness freshness) {
        if (meter->switches && switches_are_due(meter->switches, now, freshness)) {
                switches_take_cgroups(meter->switches, now, on_switches, meter);
                meter->newest_walked = meter->newest_cgroup;
        }

        unsigned turn =
                MIN(g_hash_table_size(meter->by_cgroup) / CGROUPS_PER_SWEEP + 1, SWEEPS_PER_TURN_MAX);
        CounterReading reading = { clock_from_monotonic(CLOCK_REALTIME, now), .estimated = true };
        bool in_full = freshness == FRESHNESS_NOW;
        GHashTableIter iterator;
        const Account *account;
        void *id;

        meter->n_sweeps++;
        g_hash_table_iter_init(&iterator, meter->by_cgroup);
        while (g_hash_table_iter_next(&iterator, &id, (void **) &account)) {
                if (!in_full && (key_of_bytes(&id, sizeof(id), 0) + meter->n_sweeps) % turn != 0)
                        continue;

                CgroupView cgroup = cgroups_get(meter->host->stages->cgroups, GPOINTER_TO_SIZE(id), now);
                if (cgroup.pending && !in_full)
                        continue;
                reading.cgroup = cgroup.labels;
                if (!cgroup.excluded && !exact_counters_cover(exact, cgroup.labels))
                        store_account(meter, account, reading, now, turn == 1);
                g_hash_table_iter_remove(&iterator);
        }
}

void meter_store(Meter *meter, const ExactCounters *exact, nsec_t now, bool in_full) {
        nsec_t time = clock_from_monotonic(CLOCK_REALTIME, now);

        for (unsigned number = 0; number < meter->n_cpus; number++) {
                CpuMeter *cpu = &meter->cpus[number];

                if (!cpu->bank)
                        continue;
                settle(meter, cpu, clock_now(CLOCK_MONOTONIC));
                for (size_t i = 0; i < meter->plan->n; i++) {
                        store_spread(meter->host->stages->store, cpu->gains[i],
                                     (CounterReading){ time, meter->plan->counters[i].name, .cpu = number });
                        cpu->gains[i] = (Gain){};
                }
        }
        store_estimates(meter, exact, now,
                        in_full                 ? FRESHNESS_NOW :
                        now < meter->keen_until ? FRESHNESS_SECOND :
                                                  FRESHNESS_RELAXED);
        meter->stored = now;
}

void meter_catch_up(Meter *meter, const ExactCounters *exact, nsec_t now) {
        if (meter->switches && switches_are_due(meter->switches, now, FRESHNESS_SECOND))
                store_estimates(meter, exact, now, FRESHNESS_SECOND);
}
