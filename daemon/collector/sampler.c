#include "daemon/collector/sampler.h"
#include "daemon/perf/copier.h"
#include "daemon/perf/event.h"
#include "daemon/status/status.h"

/* Slightly off the round number, so that work on a round period drifts past the timer and cannot hide from
 * it. */
#define PERIOD_DETUNE 331

/* Waking up costs as much as dozens of samples do. */
#define SAMPLES_PER_DRAIN 100
#define DRAIN_INTERVAL_MIN (NSEC_PER_SEC / 2)
#define DRAIN_INTERVAL_MAX NSEC_PER_SEC
#define CALM_FACTOR 3

#define PLAIN_COPY_SIZE (32 * KIB)
#define USUAL_RECORD_SIZE KIB
#define USUAL_COPY_SIZE (8 * KIB)

/* A ring wakes the collector each time that half its size has been written, so a small host's are roomy. */
#define SAMPLE_RINGS_TOTAL_MIN (512 * KIB)
#define SAMPLE_RING_MIN (128 * KIB)
#define SAMPLE_RING_MIN_BIG_HOST (64 * KIB)
#define BIG_HOST_CPUS 128
#define SAMPLE_RING_MAX (8 * MIB)
#define SAMPLE_RINGS_TOTAL_MAX (64 * MIB) /* A big host drains more often instead, by the watermark. */
#define COPY_RING_MIN (4 * MIB)
#define COPY_RING_MAX (64 * MIB)

STATUS_GAUGE(samples, frequency_hertz, "Samples a second on each CPU");
STATUS_COUNTER(lost, ring_full, "Samples that found no room in their ring");
STATUS_COUNTER(lost, throttled, "Ticks that the kernel skipped because sampling took it too long");
STATUS_COUNTER(samples, idle_throttled, "Ticks that the kernel skipped on a CPU that was idle");

typedef struct CpuState {
        nsec_t throttled_since;
        bool idle, throttled_idle;
} CpuState;

struct Sampler {
        uint64_t frequency;
        bool wants_bpf;
        nsec_t period, drain_interval, calm_interval;
        Pipeline *pipeline;
        Store *store;
        Copier *copier;
        Stream *stream;
        nsec_t covered_until;
        CpuState cpus[];
};

static void count_lost(Sampler *sampler, StatusFigure *cause, nsec_t time, uint64_t n) {
        if (n == 0)
                return;
        status_add(cause, (int64_t) n);
        store_add_lost(sampler->store, EVENT_CPU, clock_from_monotonic(CLOCK_REALTIME, time), n);
}

/* The kernel gives no count, but the length of the gap does. Its allowance of samples is renewed by the
 * scheduler's tick, so it also throttles a CPU that has slept for long, until the first tick of work. */
static void end_throttling(Sampler *sampler, CpuState *cpu, nsec_t time) {
        int64_t n = cpu->throttled_since > 0 ?
                            (time - cpu->throttled_since + sampler->period / 2) / sampler->period :
                            0;

        if (cpu->throttled_idle)
                status_add(&samples_idle_throttled, n);
        else
                count_lost(sampler, &lost_throttled, time, n);
        cpu->throttled_since = 0;
}

static void on_record(void *userdata, Record *record) {
        Sampler *sampler = userdata;
        CpuState *cpu = &sampler->cpus[record->cpu];

        switch (record->type) {
        case PERF_RECORD_SAMPLE:
                cpu->idle = record->pid == 0 && !record->sample.registers.abi;
                if (sampler->copier)
                        copier_complete(sampler->copier, record);
                pipeline_add(sampler->pipeline, record, EVENT_CPU, sampler->period);
                break;
        case PERF_RECORD_LOST:
                count_lost(sampler, &lost_ring_full, record->time, record->n_lost);
                break;
        case PERF_RECORD_THROTTLE:
                cpu->throttled_since = record->time;
                cpu->throttled_idle = cpu->idle;
                break;
        case PERF_RECORD_UNTHROTTLE:
                end_throttling(sampler, cpu, record->time);
                break;
        default:
                break;
        }
}

static int on_open(void *userdata, unsigned cpu, int fd) {
        const Sampler *sampler = userdata;

        return sampler->copier ? copier_attach(sampler->copier, cpu, fd) : 0;
}

static uint64_t permitted_frequency(uint64_t wanted) {
        int64_t limit;

        if (kernel_setting_read("perf_event_max_sample_rate", &limit) < 0 || (uint64_t) limit >= wanted) {
                status_feature_on("full_rate");
                return wanted;
        }

        status_feature_off("full_rate", "kernel.perf_event_max_sample_rate allows only %d Hz", (int) limit);
        return MAX(limit, 1);
}

static size_t ring_size(uint64_t wanted, uint64_t min, uint64_t max) {
        return UINT64_C(1) << g_bit_storage(CLAMP(wanted, min, max) - 1);
}

static void start_copier(Sampler *sampler, StreamSet *streams, uint64_t samples_per_drain) {
        size_t size = ring_size(samples_per_drain * cpu_count_online() * USUAL_COPY_SIZE, COPY_RING_MIN,
                                COPY_RING_MAX);
        Error error;

        if (!sampler->wants_bpf)
                status_feature_absent("deep_stacks",
                                      "bpf is off in the config, so stacks are copied up to 32 KiB");
        else if (copier_new(sampler->period, size, sampler->calm_interval > sampler->drain_interval,
                            &sampler->copier, &error) < 0)
                status_feature_off("deep_stacks", "%s Stacks are copied up to 32 KiB.", error.message);
        else {
                stream_set_watch(streams, copier_fd(sampler->copier));
                status_feature_on("deep_stacks");
        }
}

int sampler_new(const Config *config,
                StreamSet *streams,
                Pipeline *pipeline,
                Store *store,
                Sampler **ret,
                Error *error) {
        g_autoptr(Sampler) sampler = g_malloc0(sizeof(Sampler) + cpu_count_possible() * sizeof(CpuState));
        uint64_t frequency = permitted_frequency(config->frequency);
        nsec_t round_period = NSEC_PER_SEC / (nsec_t) frequency;
        nsec_t worthwhile = SAMPLES_PER_DRAIN * round_period / cpu_count_online();
        nsec_t interval = CLAMP(worthwhile, DRAIN_INTERVAL_MIN, DRAIN_INTERVAL_MAX);
        uint64_t samples_per_drain = interval / round_period + 1;

        *sampler = (Sampler){
                .frequency = config->frequency,
                .wants_bpf = config->bpf,
                .period = round_period + round_period / PERIOD_DETUNE,
                .drain_interval = interval,
                .calm_interval = CLAMP(CALM_FACTOR * worthwhile, interval, CALM_FACTOR * DRAIN_INTERVAL_MAX),
                .pipeline = pipeline,
                .store = store,
        };
        start_copier(sampler, streams, samples_per_drain);

        /* A plain copy takes its full size in the ring, however little was copied. */
        size_t copy_size = sampler->copier ? 0 : PLAIN_COPY_SIZE;
        size_t ring_min =
                MAX(SAMPLE_RINGS_TOTAL_MIN / cpu_count_online(),
                    cpu_count_online() < BIG_HOST_CPUS ? SAMPLE_RING_MIN : SAMPLE_RING_MIN_BIG_HOST);
        size_t ring_max =
                CLAMP(SAMPLE_RINGS_TOTAL_MAX / cpu_count_online(), 8 * PLAIN_COPY_SIZE, SAMPLE_RING_MAX);
        StreamSpec spec = {
                .name = "the CPU timer",
                /* No exclude_idle, which would also drop the interrupt work that is done on the idle task.
                 */
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_CPU_CLOCK,
                          .sample_period = sampler->period,
                          .sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_CGROUP |
                                         (copy_size > 0 ? PERF_SAMPLE_STACK_USER : 0),
                          .sample_regs_user = ARCH_PERF_REGISTERS,
                          .sample_stack_user = copy_size },
                .ring_size =
                        ring_size(samples_per_drain * (USUAL_RECORD_SIZE + copy_size), ring_min, ring_max),
                .userdata = sampler,
                .on_record = on_record,
                .on_open = on_open,
        };

        sampler->covered_until = clock_now(CLOCK_MONOTONIC);
        int r = stream_open(streams, &spec, &sampler->stream, error);
        if (r < 0)
                return r;

        status_set(&samples_frequency_hertz, (int64_t) frequency);
        *ret = g_steal_pointer(&sampler);
        return 0;
}

void sampler_free(Sampler *sampler) {
        g_clear_pointer(&sampler->stream, stream_free);
        g_clear_pointer(&sampler->copier, copier_free);
        g_free(sampler);
}

bool sampler_matches(const Sampler *sampler, const Config *config) {
        return sampler->frequency == config->frequency && sampler->wants_bpf == config->bpf;
}

nsec_t sampler_drain_interval(const Sampler *sampler, bool is_calm) {
        /* Only the copier tells of a new program at once, and only its ring has the room. */
        return is_calm && sampler->copier ? sampler->calm_interval : sampler->drain_interval;
}

nsec_t sampler_covered_until(const Sampler *sampler) {
        return sampler->covered_until;
}

Copier *sampler_copier(const Sampler *sampler) {
        return sampler->copier;
}

void sampler_begin(Sampler *sampler) {
        if (sampler->copier)
                copier_begin(sampler->copier);
}

void sampler_end(Sampler *sampler, nsec_t until) {
        nsec_t offset = clock_from_monotonic(CLOCK_REALTIME, 0);

        if (sampler->copier)
                copier_end(sampler->copier, until);
        store_add_coverage(sampler->store, EVENT_CPU, sampler->covered_until + offset, until + offset);
        sampler->covered_until = until;
}
