#include <limits.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "common/log.h"
#include "daemon/perf/event.h"
#include "daemon/perf/stream.h"
#include "daemon/status/status.h"

/* The longest record that is not a sample: a mapping with its path. */
#define SIDE_RECORD_MAX (PATH_MAX + 128)

/* A sample without its stack, at the default kernel.perf_event_max_stack. */
#define SAMPLE_HEAD_MAX 1536
/* A task, a softirq, an interrupt and an NMI can each be in the middle of a record. */
#define NESTED_WRITERS_MAX 4
#define COPY_ATTEMPTS_MAX 3

STATUS_GAUGE(rings, perf_bytes, "Memory of the perf_event rings");
STATUS_GAUGE(rings, cpus, "CPUs being sampled");
STATUS_COUNTER(rings, drains, "Times that the rings were read");
STATUS_COUNTER(rings, records, "Records read from the rings");
STATUS_COUNTER(rings, bad_records, "Records that could not be decoded");

/* A stream on one CPU. */
typedef struct Channel {
        Stream *stream;
        unsigned cpu;
        int fd;
        Ring ring;
        nsec_t next_time;
        bool was_full;
} Channel;

struct Stream {
        StreamSet *set;
        StreamSpec spec;
        Channel channels[];
};

struct StreamSet {
        int epoll_fd;
        unsigned n_cpus;
        GPtrArray *streams;
        GPtrArray *heap;     /* of Channel, the earliest next record first */
        bool *heard;         /* by CPU: it has given a record since the last look */
        bool has_new_stream; /* Its records say nothing of whether the older ones are alive. */
        unsigned cpu_generation;
        void (*observer)(void *userdata, const Record *record);
        void *observer_userdata;
        StreamFeed feed;
        RecordBuffer scratch;
};

static void channel_close(Channel *channel) {
        status_add(&rings_perf_bytes, -(int64_t) channel->ring.size);
        ring_unmap(&channel->ring);
        channel->fd = channel->stream->spec.fds ? -EBADF : fd_close(channel->fd);
}

static int channel_set_up(Channel *channel, Error *error) {
        const StreamSpec *spec = &channel->stream->spec;

        int r = (spec->attr.write_backward ? ring_map_backward : ring_map)(&channel->ring, channel->fd,
                                                                           spec->ring_size);
        if (r == -EPERM)
                return error_set(
                        error, r,
                        "Cannot map the rings of %s, %zu KiB a CPU: the locked-memory limit is too low. "
                        "Give perfd CAP_IPC_LOCK, or raise LimitMEMLOCK= or `ulimit -l`.",
                        spec->name, spec->ring_size / 1024);
        if (r < 0)
                return error_set(error, r, "Cannot map the rings of %s: %m", spec->name);
        status_add(&rings_perf_bytes, (int64_t) channel->ring.size);

        if (!spec->attr.write_backward)
                r = stream_set_watch(channel->stream->set, channel->fd);
        if (r >= 0 && spec->on_open)
                r = spec->on_open(spec->userdata, channel->cpu, channel->fd);
        if (r >= 0)
                r = negative_errno(ioctl(channel->fd, PERF_EVENT_IOC_ENABLE, 0));
        return r < 0 ? error_set(error, r, "Cannot start %s: %m", spec->name) : 0;
}

static int channel_open(Channel *channel, Error *error) {
        const StreamSpec *spec = &channel->stream->spec;

        if (spec->fds && spec->fds[channel->cpu] < 0)
                return -ENODEV;

        int r = spec->fds ? spec->fds[channel->cpu] : event_open(&spec->attr, channel->cpu, -EBADF, -EBADF);
        if (r < 0)
                return event_explain(r, spec->name, error);
        channel->fd = r;

        r = channel_set_up(channel, error);
        if (r < 0)
                channel_close(channel);
        return r;
}

void stream_complete_attr(struct perf_event_attr *attr, size_t ring_size) {
        attr->disabled = attr->sample_id_all = attr->use_clockid = attr->watermark = true;
        attr->clockid = CLOCK_MONOTONIC;
        attr->sample_type |= RECORD_SAMPLE_BASE;
        attr->read_format = RECORD_READ_FORMAT;
        if (attr->wakeup_watermark == 0)
                attr->wakeup_watermark = attr->write_backward ? ring_size : ring_size / 2;
}

int stream_open(StreamSet *set, const StreamSpec *spec, Stream **ret, Error *error) {
        g_autoptr(Stream) stream = g_malloc0(sizeof(Stream) + set->n_cpus * sizeof(Channel));
        unsigned n_open = 0;

        stream->set = set;
        stream->spec = *spec;
        stream_complete_attr(&stream->spec.attr, spec->ring_size);
        for (unsigned cpu = 0; cpu < set->n_cpus; cpu++)
                stream->channels[cpu] = (Channel){ .stream = stream, .cpu = cpu, .fd = -EBADF };

        FOREACH_ARRAY (channel, stream->channels, set->n_cpus) {
                int r = channel_open(channel, error);
                if (r < 0 && r != -ENODEV)
                        return r;
                n_open += r >= 0;
        }
        if (n_open == 0)
                return error_set(error, ENODEV, "Cannot open %s on any CPU.", spec->name);

        g_ptr_array_add(set->streams, stream);
        set->has_new_stream = true;
        *ret = g_steal_pointer(&stream);
        return 0;
}

void stream_free(Stream *stream) {
        FOREACH_ARRAY (channel, stream->channels, stream->set->n_cpus)
                channel_close(channel);
        g_ptr_array_remove(stream->set->streams, stream);
        g_free(stream);
}

StreamCopy *stream_copy(Stream *stream, unsigned cpu) {
        const Channel *channel = &stream->channels[cpu];
        const struct perf_event_attr *attr = &stream->spec.attr;
        size_t in_flight = NESTED_WRITERS_MAX * ((size_t) SAMPLE_HEAD_MAX + attr->sample_stack_user);

        if (channel->fd < 0)
                return NULL;

        StreamCopy *copy = g_malloc(sizeof(StreamCopy) + channel->ring.size);
        *copy = (StreamCopy){ .cpu = cpu, .sample_type = attr->sample_type };

        /* Little is left if this thread lost its CPU in the middle. */
        for (unsigned i = 0; i < COPY_ATTEMPTS_MAX; i++) {
                copy->overwritten = ring_copy_backward(&channel->ring, in_flight, (uint8_t *) copy->words,
                                                       &copy->ring) > 0;
                if (!copy->overwritten || copy->ring.end >= channel->ring.size / 4)
                        break;
        }
        return copy;
}

static void channel_announce(const Channel *channel, nsec_t until, RecordBuffer *scratch) {
        const StreamSpec *spec = &channel->stream->spec;
        StreamPass pass = { .cpu = channel->cpu, .until = until, .was_full = channel->was_full };
        Ring ahead = channel->ring, last = ahead;
        Record record;

        for (const struct perf_event_header *header; (header = ring_peek(&ahead));
             ahead.position += header->size) {
                pass.has_later = (nsec_t) ring_peek_word(&ahead, record_time_offset(header)) >= until;
                if (pass.has_later)
                        break;
                if (header->type == PERF_RECORD_SAMPLE) {
                        pass.n_samples++;
                        last = ahead;
                }
        }
        if (pass.n_samples > 0 &&
            record_decode(ring_read(&last, scratch), spec->attr.sample_type, &record) >= 0)
                pass.last_count = record.sample.count;
        spec->on_pass(spec->userdata, &pass);
}

/* Whether the channel has another record from before until. */
static bool channel_advance(Channel *channel, nsec_t until) {
        const struct perf_event_header *header = ring_peek(&channel->ring);
        const StreamSpec *spec = &channel->stream->spec;

        if (header) {
                channel->next_time = (nsec_t) ring_peek_word(&channel->ring, record_time_offset(header));
                if (channel->next_time < until)
                        return true;
        }

        ring_end(&channel->ring);
        if (channel->was_full && spec->on_gap)
                spec->on_gap(spec->userdata);
        if (spec->on_passed)
                spec->on_passed(spec->userdata, channel->cpu);
        return false;
}

static void channel_dispatch(Channel *channel, RecordBuffer *scratch) {
        const StreamSpec *spec = &channel->stream->spec;
        Record record;

        if (record_decode(ring_read(&channel->ring, scratch), spec->attr.sample_type, &record) < 0) {
                status_add(&rings_bad_records, 1);
                return;
        }
        record.cpu = channel->cpu;
        spec->on_record(spec->userdata, &record);

        const StreamSet *set = channel->stream->set;
        if (set->observer)
                set->observer(set->observer_userdata, &record);
}

static void heap_sift_down(GPtrArray *heap, size_t parent) {
        Channel **items = (Channel **) heap->pdata;

        for (size_t child; (child = 2 * parent + 1) < heap->len; parent = child) {
                if (child + 1 < heap->len && items[child + 1]->next_time < items[child]->next_time)
                        child++;
                if (items[parent]->next_time <= items[child]->next_time)
                        return;

                Channel *moved = items[parent];
                items[parent] = items[child];
                items[child] = moved;
        }
}

/* The kernel wakes its reader each time that it has written as much as the watermark, however much of that
 * has been read. So this asks whether the ring has room to spare at the next wake-up. */
static bool channel_is_filling(const Channel *channel) {
        const struct perf_event_attr *attr = &channel->stream->spec.attr;
        Ring ring = channel->ring;

        if (channel->fd < 0 || attr->write_backward)
                return false;

        ring_begin(&ring);
        return ring.end - ring.position > (ring.size - attr->wakeup_watermark) / 4;
}

bool stream_set_is_filling(StreamSet *set) {
        struct epoll_event events[64];
        bool is_filling = false;

        for (int n = G_N_ELEMENTS(events); n == G_N_ELEMENTS(events); is_filling |= n > 0)
                n = epoll_wait(set->epoll_fd, events, G_N_ELEMENTS(events), 0);

        /* Those were other descriptors. A perf ring tells of a wake-up only once, and the event loop has
         * asked it already. */
        FOREACH_POINTER (const Stream, stream, set->streams)
                FOREACH_ARRAY (channel, stream->channels, set->n_cpus)
                        is_filling = is_filling || channel_is_filling(channel);
        return is_filling;
}

/* A task finishes writing one record before it can cause the next, on any CPU. So heads that are loaded
 * after `until` has passed take in the cause of every record from before it, and no safety margin is needed.
 */
void stream_set_drain(StreamSet *set, nsec_t until) {
        GPtrArray *heap = set->heap;
        int64_t n_records = 0;

        FOREACH_POINTER (Stream, stream, set->streams)
                FOREACH_ARRAY (channel, stream->channels, set->n_cpus) {
                        Ring *ring = &channel->ring;

                        if (channel->fd < 0 || stream->spec.attr.write_backward)
                                continue;
                        ring_begin(ring);
                        channel->was_full = ring->end - ring->position + SIDE_RECORD_MAX +
                                                    stream->spec.attr.sample_stack_user >
                                            ring->size;
                        if (stream->spec.on_pass)
                                channel_announce(channel, until, &set->scratch);
                        if (channel_advance(channel, until)) {
                                /* A probe may have been placed since the CPU came back. */
                                set->heard[channel->cpu] |= !stream->spec.fds;
                                g_ptr_array_add(heap, channel);
                        }
                }

        for (size_t i = heap->len / 2; i-- > 0;)
                heap_sift_down(heap, i);

        const StreamFeed *feed = &set->feed;
        nsec_t fed = feed->begin ? feed->begin(feed->userdata, until) : INT64_MAX;

        for (; heap->len > 0; n_records++) {
                Channel *channel = heap->pdata[0];

                if (fed < channel->next_time)
                        fed = feed->advance(feed->userdata, channel->next_time);
                channel_dispatch(channel, &set->scratch);
                if (!channel_advance(channel, until))
                        g_ptr_array_remove_index_fast(heap, 0);
                heap_sift_down(heap, 0);
        }
        if (fed < until)
                feed->advance(feed->userdata, until);
        status_add(&rings_drains, 1);
        status_add(&rings_records, n_records);
}

/* Going offline stops a CPU's events for good, with no notice: their clocks just stand still. */
static bool channel_is_dead(const Channel *channel) {
        uint64_t first[2], second[2]; /* the count, and the time enabled */

        return read(channel->fd, first, sizeof(first)) != sizeof(first) ||
               read(channel->fd, second, sizeof(second)) != sizeof(second) || first[1] == second[1];
}

/* Returns whether the stream is running on that CPU. */
static bool channel_revive(Channel *channel, bool heard) {
        const StreamSpec *spec = &channel->stream->spec;
        Error error;

        if (spec->fds || (channel->fd >= 0 && (heard || !channel_is_dead(channel))))
                return true;

        channel_close(channel);
        int r = channel_open(channel, &error);
        if (r < 0) {
                if (r != -ENODEV)
                        log_debug("CPU %u: %s", channel->cpu, error.message);
                return false;
        }

        channel->stream->set->cpu_generation++;
        log_debug("CPU %u is online; opened %s.", channel->cpu, spec->name);
        if (spec->on_gap)
                spec->on_gap(spec->userdata);
        return true;
}

void stream_set_follow_cpus(StreamSet *set) {
        unsigned n_running = 0;

        for (unsigned cpu = 0; cpu < set->n_cpus; cpu++) {
                bool running = true;

                FOREACH_POINTER (Stream, stream, set->streams)
                        running &= channel_revive(&stream->channels[cpu],
                                                  set->heard[cpu] && !set->has_new_stream);
                n_running += running;
                set->heard[cpu] = false;
        }
        set->has_new_stream = false;
        status_set(&rings_cpus, n_running);
}

unsigned stream_set_cpu_generation(const StreamSet *set) {
        return set->cpu_generation;
}

void stream_set_observe(StreamSet *set,
                        void (*observer)(void *userdata, const Record *record),
                        void *userdata) {
        set->observer = observer;
        set->observer_userdata = userdata;
}

void stream_set_feed(StreamSet *set, const StreamFeed *feed) {
        set->feed = feed ? *feed : (StreamFeed){};
}

int stream_set_watch(StreamSet *set, int fd) {
        struct epoll_event event = { .events = EPOLLIN | EPOLLET };

        return negative_errno(epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

int stream_set_fd(const StreamSet *set) {
        return set->epoll_fd;
}

int stream_set_new(StreamSet **ret) {
        int fd = epoll_create1(EPOLL_CLOEXEC);
        if (fd < 0)
                return -errno;

        StreamSet *set = g_new0(StreamSet, 1);
        set->epoll_fd = fd;
        set->n_cpus = cpu_count_possible();
        set->streams = g_ptr_array_new();
        set->heap = g_ptr_array_new();
        set->heard = g_new0(bool, set->n_cpus);
        status_set(&rings_cpus, cpu_count_online());

        *ret = set;
        return 0;
}

void stream_set_free(StreamSet *set) {
        close(set->epoll_fd);
        g_ptr_array_unref(set->streams);
        g_ptr_array_unref(set->heap);
        g_free(set->heard);
        g_free(set);
}
