#include "daemon/events/offcpu/intake.h"
#include "daemon/config/probe-spec.h"
#include "daemon/perf/copier.h"
#include "daemon/status/status.h"

#define THRESHOLD_MIN (100 * NSEC_PER_USEC)
#define THRESHOLD_MAX (60 * NSEC_PER_MINUTE)
#define THRESHOLD_STEP_MAX 8

/* A deep stack counts as several samples. */
#define USUAL_STACK_SIZE (16 * KIB)

STATUS_COUNTER(off_cpu, samples, "Samples of blocked time");
STATUS_COUNTER(off_cpu, lost, "Samples of blocked time that found no room in their ring");

static const struct {
        double per_second;
        nsec_t window; /* of at least one sweep, where the samples come from sweeps */
        nsec_t threshold_min;
} budgets[] = {
        [SLEEP_ENDED] = { 500, NSEC_PER_SEC / 4, THRESHOLD_MIN },
        [SLEEP_ONGOING] = { 200, 2 * NSEC_PER_SEC, 100 * NSEC_PER_MSEC },
};

/* What one source has given since its threshold was last set. */
typedef struct Window {
        nsec_t start;
        double cost, weight;
        uint64_t n_lost;
} Window;

struct SleepIntake {
        const EventsHost *host;
        Sleeps *sleeps;
        const GPtrArray *holds;
        Stream *bells;
        unsigned event;
        nsec_t covered_until;
        GPtrArray *waiting; /* of SleepSample, the latest first */
        Window windows[SLEEP_SOURCE_COUNT];
};

/* The threshold follows only what has been, so it cannot favour any sleep that is drawn under it. */
static void adapt(SleepIntake *intake, SleepSource source, nsec_t now) {
        volatile SleepControl *control = sleeps_control(intake->sleeps);
        Window *window = &intake->windows[source];
        uint64_t n_lost = control->n_lost[source], newly_lost = n_lost - window->n_lost;
        nsec_t elapsed = now - window->start;
        double cost = window->cost + (double) newly_lost, threshold = (double) control->thresholds[source];

        if (elapsed < budgets[source].window &&
            cost < budgets[source].per_second * (double) budgets[source].window / NSEC_PER_SEC)
                return;

        /* A sweep's samples come all at once, and stand for a second. */
        nsec_t span = source == SLEEP_ONGOING ? MAX(elapsed, NSEC_PER_SEC) : MAX(elapsed, 1);
        double excess = cost / (budgets[source].per_second * (double) span / NSEC_PER_SEC);

        /* A threshold thins nothing until it is longer than the sleeps. */
        if (excess > 1 && window->cost > 0)
                threshold = MAX(threshold, window->weight / window->cost);
        threshold *= CLAMP(excess, 1.0 / THRESHOLD_STEP_MAX, THRESHOLD_STEP_MAX);
        control->thresholds[source] =
                (uint64_t) CLAMP(threshold, budgets[source].threshold_min, THRESHOLD_MAX);

        /* What a sweep cannot store, it keeps for the next. */
        if (source == SLEEP_ENDED && newly_lost > 0) {
                status_add(&off_cpu_lost, (int64_t) newly_lost);
                store_add_lost(intake->host->stages->store, intake->event,
                               clock_from_monotonic(CLOCK_REALTIME, now), newly_lost);
        }
        *window = (Window){ now, .n_lost = n_lost };
}

static void take(SleepIntake *intake, SleepSource source) {
        Window *window = &intake->windows[source];
        unsigned first = intake->waiting->len;

        sleeps_take(intake->sleeps, source, intake->waiting);
        for (unsigned i = first; i < intake->waiting->len; i++) {
                const SleepSample *sample = intake->waiting->pdata[i];

                window->cost += MAX(1, (double) sample->size / USUAL_STACK_SIZE);
                window->weight += (double) sample->weight;
        }
}

static nsec_t next_time(const SleepIntake *intake) {
        const GPtrArray *waiting = intake->waiting;

        return waiting->len > 0 ? (nsec_t) ((const SleepSample *) waiting->pdata[waiting->len - 1])->time :
                                  INT64_MAX;
}

static int compare_latest_first(const void *a, const void *b) {
        return CMP((*(SleepSample *const *) b)->time, (*(SleepSample *const *) a)->time);
}

static nsec_t on_begin(void *userdata, nsec_t until) {
        SleepIntake *intake = userdata;

        for (SleepSource source = 0; source < SLEEP_SOURCE_COUNT; source++) {
                take(intake, source);
                adapt(intake, source, until);
        }
        g_ptr_array_sort(intake->waiting, compare_latest_first);
        host_cover(intake->host, intake->event, &intake->covered_until, until);
        return next_time(intake);
}

static void deliver(const SleepIntake *intake, const SleepSample *sample) {
        Record record = {
                .type = PERF_RECORD_SAMPLE,
                .cpu = sample->cpu,
                .time = (nsec_t) sample->time,
                .pid = sample->pid,
                .tid = sample->tid,
                .sample = { .in_kernel = true,
                            .kernel = { (const uint64_t *) sample->kernel_frames, sample->n_kernel_frames },
                            .hints = { true, sample->uid, sample->nspid ?: ID_UNKNOWN,
                                       (nsec_t) sample->started, sample->cgroup_id } },
        };
        Registers *registers = &record.sample.registers;

        arch_registers_decode(sample->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                              (const uint64_t *) sample->registers, registers);
        record.sample.stack =
                stack_view_of_copy(registers->values[registers->abi->sp], sample->bytes, sample->size);

        pipeline_add(intake->host->pipeline, &record, intake->event, sample->weight);
        status_add(&off_cpu_samples, 1);
        if (intake->holds->len == 0)
                return;

        const char *path =
                cgroups_get(intake->host->stages->cgroups, sample->cgroup_id, record.time).labels->path;
        FOREACH_POINTER (OffCpuHold, hold, intake->holds)
                hold->count += path && cgroup_path_is_within(path, hold->cgroup);
}

static nsec_t on_advance(void *userdata, nsec_t before) {
        SleepIntake *intake = userdata;

        while (next_time(intake) < before) {
                deliver(intake, intake->waiting->pdata[intake->waiting->len - 1]);
                g_ptr_array_remove_index(intake->waiting, intake->waiting->len - 1);
        }
        return next_time(intake);
}

static int on_bell_open(void *userdata, unsigned cpu, int fd) {
        return sleeps_set_bell(((const SleepIntake *) userdata)->sleeps, cpu, fd);
}

int sleep_intake_new(
        const EventsHost *host, Sleeps *sleeps, const GPtrArray *holds, SleepIntake **ret, Error *error) {
        g_autoptr(SleepIntake) intake = g_new(SleepIntake, 1);
        nsec_t now = clock_now(CLOCK_MONOTONIC);

        *intake = (SleepIntake){
                .host = host,
                .sleeps = sleeps,
                .holds = holds,
                .event = store_add_event(host->stages->store, OFF_CPU_EVENT, "nanoseconds"),
                .covered_until = now,
                .waiting = g_ptr_array_new_with_free_func(g_free),
        };

        /* Only its wake-ups are of use. Nobody reads it, and being backward it never fills. */
        StreamSpec spec = {
                .name = "the event that interrupts a woken thread",
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_BPF_OUTPUT,
                          .sample_period = 1,
                          .write_backward = true,
                          .wakeup_watermark = 1 },
                .userdata = intake,
                .on_open = on_bell_open,
        };
        int r = stream_open(host->streams, &spec, &intake->bells, error);
        if (r < 0)
                return r;

        for (SleepSource source = 0; source < SLEEP_SOURCE_COUNT; source++) {
                intake->windows[source].start = now;
                sleeps_control(sleeps)->thresholds[source] = budgets[source].threshold_min;
                stream_set_watch(host->streams, sleeps_fd(sleeps, source));
        }
        stream_set_feed(host->streams, &(StreamFeed){ intake, on_begin, on_advance });
        *ret = g_steal_pointer(&intake);
        return 0;
}

void sleep_intake_free(SleepIntake *intake) {
        stream_set_feed(intake->host->streams, NULL);
        g_clear_pointer(&intake->bells, stream_free);
        g_ptr_array_unref(intake->waiting);
        g_free(intake);
}
