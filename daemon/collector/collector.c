#include <sched.h>

#include "daemon/collector/collector.h"
#include "daemon/collector/readers.h"
#include "daemon/collector/sampler.h"
#include "daemon/perf/event.h"
#include "daemon/status/status.h"

#define TIMER_ACCURACY (10 * NSEC_PER_MSEC)
#define SWEEP_INTERVAL NSEC_PER_SEC
#define CALM_AFTER (5 * NSEC_PER_SEC)
#define SHUTDOWN_TIMEOUT NSEC_PER_SEC

/* An exec writes about 1 KiB of records. */
#define TASK_RING_SIZE (512 * KIB)
#define TASK_RING_SIZE_BIG_HOST (256 * KIB)
#define BIG_HOST_CPUS 32

STATUS_COUNTER(tasks,
               lost_records,
               "Fork, exec, mapping and namespace records that found no room in their ring");

struct Collector {
        Offload *offload;
        StreamSet *streams;
        Stages stages;
        Pipeline *pipeline;
        Stream *task_stream;
        Sampler *sampler;
        Events *events;
        sd_event_source *timer, *rings_source, *offload_source;
        Readers *readers;
        bool readers_await_samples;
        nsec_t swept, calm_from;
};

static void on_task_record(void *userdata, Record *record) {
        const Stages *stages = userdata;

        if (record->type == PERF_RECORD_KSYMBOL)
                kernel_follow(stages->kernel, record);
        else if (record->type == PERF_RECORD_LOST) {
                status_add(&tasks_lost_records, (int64_t) record->n_lost);
                tasks_distrust(stages->tasks);
        } else
                tasks_follow(stages->tasks, record);
}

static void on_task_gap(void *userdata) {
        tasks_distrust(((const Stages *) userdata)->tasks);
}

/* These records have rings of their own, so that no flood of samples can push them out. */
static int open_task_stream(Collector *collector, Error *error) {
        StreamSpec spec = {
                .name = "the events that follow processes",
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_DUMMY,
                          .task = true,
                          .comm = true,
                          .comm_exec = true,
                          .mmap = true, /* mmap2 only changes the format */
                          .mmap2 = true,
                          .namespaces = true,
                          .cgroup = true,
                          .ksymbol = true },
                .ring_size = cpu_count_online() < BIG_HOST_CPUS ? TASK_RING_SIZE : TASK_RING_SIZE_BIG_HOST,
                .userdata = &collector->stages,
                .on_record = on_task_record,
                .on_gap = on_task_gap,
        };

        return stream_open(collector->streams, &spec, &collector->task_stream, error);
}

static void drain(Collector *collector, nsec_t until) {
        tasks_set_time(collector->stages.tasks);
        sampler_begin(collector->sampler);
        stream_set_drain(collector->streams, until);
        sampler_end(collector->sampler, until);
        tasks_drained(collector->stages.tasks, until);
        runtimes_drained(collector->stages.runtimes, until);
        status_heartbeat();
}

static void sweep(Collector *collector, nsec_t now) {
        stream_set_follow_cpus(collector->streams);
        events_sweep(collector->events, now);
        tasks_sweep(collector->stages.tasks, now);
        cgroups_sweep(collector->stages.cgroups, now);
        runtimes_sweep(collector->stages.runtimes, now);
        symbols_sweep(collector->stages.symbols, now);
        collector->swept = now;
}

/* One turn of the collector: take what the helpers have found, move the samples on, and set the helpers off.
 */
static void turn(Collector *collector, bool must_drain) {
        offload_collect(collector->offload);

        nsec_t now = clock_now(CLOCK_MONOTONIC);
        bool inspected = tasks_await_drain(collector->stages.tasks) ||
                         runtimes_await_drain(collector->stages.runtimes);

        pipeline_set_time(collector->pipeline, now);
        if (!inspected)
                pipeline_resume(collector->pipeline);
        if (must_drain || inspected)
                drain(collector, now);
        if (inspected)
                pipeline_resume(collector->pipeline);
        if (must_drain && now > collector->swept + SWEEP_INTERVAL * 3 / 4)
                sweep(collector, now);

        symbols_flush(collector->stages.symbols);
        runtimes_flush(collector->stages.runtimes);
        store_publish(collector->stages.store);
        offload_start(collector->offload);

        if (collector->readers_await_samples && pipeline_is_empty(collector->pipeline)) {
                collector->readers_await_samples = false;
                readers_release(collector->readers);
        }
}

static void on_request(void *collector) {
        turn(collector, true);
}

/* Waking with cold caches is most of what perfd costs a small host. So it drains less often while the same
 * programs go on running, and a query that would notice has it catch up. */
static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
        Collector *collector = userdata;
        nsec_t now = clock_now(CLOCK_MONOTONIC);
        bool had_kept_up = pipeline_is_empty(collector->pipeline);

        turn(collector, true);
        if (!offload_take_calm(collector->offload) || !had_kept_up || !events_are_calm(collector->events) ||
            !tasks_are_calm(collector->stages.tasks) || !symbols_are_calm(collector->stages.symbols))
                collector->calm_from = now + CALM_AFTER;

        nsec_t usual = sampler_drain_interval(collector->sampler, false);
        nsec_t interval = sampler_drain_interval(collector->sampler, now >= collector->calm_from);
        readers_set_stale_time(collector->readers, interval > usual ? now + usual : INT64_MAX);
        return sd_event_source_set_time_relative(collector->timer, interval / NSEC_PER_USEC);
}

static void on_reader(void *userdata) {
        Collector *collector = userdata;
        bool is_stale = readers_find_stale(collector->readers);

        if (is_stale)
                on_timer(NULL, 0, collector);
        events_catch_up(collector->events, clock_now(CLOCK_MONOTONIC));
        store_publish(collector->stages.store);

        collector->readers_await_samples = is_stale && !pipeline_is_empty(collector->pipeline);
        if (!collector->readers_await_samples)
                readers_release(collector->readers);
}

static int on_rings(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Collector *collector = userdata;

        return stream_set_is_filling(collector->streams) ? on_timer(source, 0, collector) : 0;
}

static int on_offload(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        turn(userdata, false);
        return 0;
}

static int attach(Collector *collector, sd_event *event) {
        int r = sd_event_add_time_relative(event, &collector->timer, CLOCK_MONOTONIC, 0,
                                           TIMER_ACCURACY / NSEC_PER_USEC, on_timer, collector);
        if (r >= 0)
                r = sd_event_source_set_enabled(collector->timer, SD_EVENT_ON);
        if (r >= 0)
                r = sd_event_add_io(event, &collector->rings_source, stream_set_fd(collector->streams),
                                    EPOLLIN, on_rings, collector);
        if (r >= 0)
                r = sd_event_add_io(event, &collector->offload_source, offload_fd(collector->offload),
                                    EPOLLIN | EPOLLET, on_offload, collector);
        return r;
}

int collector_check_host(Error *error) {
        struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_DUMMY,
                                        .namespaces = true };

        _cleanup_close_ int fd = event_open(&attr, sched_getcpu(), -EBADF, -EBADF);
        return fd < 0 ? event_explain(fd, "perf events", error) : procfs_check(error);
}

int collector_new(sd_event *event, const Config *config, Store *store, Collector **ret, Error *error) {
        g_autoptr(Collector) collector = g_new0(Collector, 1);
        Stages *stages = &collector->stages;

        int r = offload_new(&collector->offload) ?: stream_set_new(&collector->streams);
        if (r < 0)
                return error_set(error, r, "Cannot set up the collector: %m");

        /* First, so that nothing happens unseen after the scans. */
        r = open_task_stream(collector, error);
        if (r < 0)
                return r;

        stages->store = store;
        stages->cgroups = cgroups_new(collector->offload);
        stages->tasks = tasks_new(collector->offload, stages->cgroups);
        stages->kernel = kernel_new(collector->offload);
        stages->symbols = symbols_new(collector->offload);
        stages->runtimes = runtimes_new(collector->offload, stages->symbols);
        collector->pipeline = pipeline_new(stages);
        r = events_new(&(EventsHost){ event, collector->offload, collector->streams, collector->pipeline,
                                      stages, on_request, collector },
                       &collector->events) ?:
                    readers_new(event, store, on_reader, collector, &collector->readers);
        if (r < 0)
                return error_set(error, r, "Cannot set up the collector: %m");

        r = collector_reload(collector, config, error);
        if (r < 0)
                return r;

        r = attach(collector, event);
        if (r < 0)
                return error_set(error, r, "Cannot set up the event loop: %m");

        tasks_scan(stages->tasks, clock_now(CLOCK_MONOTONIC));
        status_heartbeat();
        *ret = g_steal_pointer(&collector);
        return 0;
}

int collector_reload(Collector *collector, const Config *config, Error *error) {
        if (!collector->sampler || !sampler_matches(collector->sampler, config)) {
                Sampler *sampler;

                int r = sampler_new(config, collector->streams, collector->pipeline, collector->stages.store,
                                    &sampler, error);
                if (r < 0)
                        return r;

                /* The old one's samples count up to the moment when the new one began. */
                if (collector->sampler) {
                        drain(collector, sampler_covered_until(sampler));
                        sampler_free(collector->sampler);
                }
                collector->sampler = sampler;
                runtimes_set_copier(collector->stages.runtimes, sampler_copier(sampler));
        }

        cgroups_configure(collector->stages.cgroups, config);
        symbols_configure(collector->stages.symbols, config);
        events_configure(collector->events, config);
        return 0;
}

Events *collector_events(const Collector *collector) {
        return collector->events;
}

static void finish_samples(Collector *collector) {
        nsec_t deadline = clock_now(CLOCK_MONOTONIC) + SHUTDOWN_TIMEOUT;

        turn(collector, true);
        while (!pipeline_is_empty(collector->pipeline) && clock_now(CLOCK_MONOTONIC) < deadline) {
                g_usleep(5 * G_TIME_SPAN_MILLISECOND);
                turn(collector, false);
        }
}

void collector_free(Collector *collector) {
        Stages *stages = &collector->stages;

        sd_event_source_disable_unref(collector->timer);
        sd_event_source_disable_unref(collector->rings_source);
        sd_event_source_disable_unref(collector->offload_source);

        if (collector->sampler) {
                finish_samples(collector);
                runtimes_set_copier(stages->runtimes, NULL);
        }
        g_clear_pointer(&collector->readers, readers_free);
        g_clear_pointer(&collector->sampler, sampler_free);
        if (collector->events)
                events_stop(collector->events);
        g_clear_pointer(&collector->task_stream, stream_free);
        g_clear_pointer(&collector->streams, stream_set_free);

        if (collector->pipeline) {
                pipeline_free(collector->pipeline);
                store_publish(stages->store);
                symbols_interrupt(stages->symbols);
        }
        g_clear_pointer(&collector->offload, offload_free);
        g_clear_pointer(&collector->events, events_free);
        if (stages->runtimes)
                runtimes_stop(stages->runtimes);
        g_clear_pointer(&stages->tasks, tasks_free);
        g_clear_pointer(&stages->symbols, symbols_free);
        g_clear_pointer(&stages->runtimes, runtimes_free);
        g_clear_pointer(&stages->kernel, kernel_free);
        g_clear_pointer(&stages->cgroups, cgroups_free);
        g_free(collector);
}
