#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "daemon/perf/copier-abi.h"
#include "daemon/perf/copier.h"
#include "daemon/perf/event.h"
#include "daemon/status/status.h"

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/perf/copier.bpf"
};
static const BpfObject copier_object = { program, sizeof(program) };

/* A copy comes microseconds before its sample, unless the hypervisor takes the CPU away in between. */
#define COPY_AGE_MAX (50 * NSEC_PER_MSEC)

#define PREFETCH_SIZE KIB

STATUS_GAUGE(rings, stack_bytes, "Memory of the ring that holds stack copies");
STATUS_COUNTER(stacks, not_copied, "Samples whose stack found no room in the ring");

/* The copies of one CPU that wait for their samples, oldest first. */
typedef struct CopyQueue {
        GArray *positions;
        unsigned next;
} CopyQueue;

/* libbpf's own reader releases each record as it goes, but these are used in the order of their samples. */
struct Copier {
        struct bpf_object *object;
        struct bpf_link *link;
        int events_fd, ring_fd;
        nsec_t period;

        size_t size, page_size;
        uint64_t *consumer;
        const uint64_t *producer; /* A page, then the data twice over so that no record wraps. */
        uint64_t seen;            /* Records up to here are in the queues. */

        unsigned n_cpus;
        CopyQueue queues[];
};

static const uint32_t *length_at(const Copier *copier, uint64_t position) {
        return (const void *) ((const uint8_t *) copier->producer + copier->page_size +
                               (position & (copier->size - 1)));
}

static const CopyHeader *header_at(const Copier *copier, uint64_t position) {
        return (const void *) ((const uint8_t *) length_at(copier, position) + BPF_RINGBUF_HDR_SZ);
}

typedef struct Taken {
        const StackCopy *copy;
        const CaptureHeader *capture;
} Taken;

/* Takes from the queue all copies up to that time, and returns the last. The others' samples were lost. */
static Taken queue_take(const Copier *copier, CopyQueue *queue, nsec_t time) {
        Taken last = {};

        for (; queue->next < queue->positions->len; queue->next++) {
                const CopyHeader *header =
                        header_at(copier, g_array_index(queue->positions, uint64_t, queue->next));

                if ((nsec_t) header->time > time)
                        break;
                if (header->is_capture)
                        last.capture = (const CaptureHeader *) header;
                else
                        last = (Taken){ (const StackCopy *) header };
        }
        return last;
}

/* Queues the records that are complete. One that another CPU is still writing holds up those behind it, for
 * the microseconds that an interrupt lasts. */
void copier_begin(Copier *copier) {
        uint64_t end = __atomic_load_n(copier->producer, __ATOMIC_ACQUIRE);
        nsec_t deadline = 0;

        while (copier->seen < end) {
                uint32_t length = __atomic_load_n(length_at(copier, copier->seen), __ATOMIC_ACQUIRE);

                if (length & BPF_RINGBUF_BUSY_BIT) {
                        deadline = deadline ?: clock_now(CLOCK_MONOTONIC) + NSEC_PER_MSEC;
                        if (clock_now(CLOCK_MONOTONIC) > deadline)
                                break;
                        continue;
                }

                __builtin_prefetch(&((const StackCopy *) header_at(copier, copier->seen))->size);
                g_array_append_val(copier->queues[header_at(copier, copier->seen)->cpu].positions,
                                   copier->seen);
                copier->seen += BPF_RINGBUF_HDR_SZ + (length + 7) / 8 * 8;
        }
}

StackView stack_view_of_copy(uint64_t sp, const uint8_t *blocks, size_t size) {
        uint64_t lowest = sp - COPY_RED_ZONE;
        size_t below = lowest % COPY_BLOCK_SIZE;

        return (StackView){ lowest, blocks + below, size - MIN(below, size) };
}

/* So that it has arrived by the time of its walk. */
static void prefetch_next_stack(const Copier *copier, const CopyQueue *queue) {
        if (queue->next == queue->positions->len)
                return;

        const StackCopy *copy = (const StackCopy *) header_at(
                copier, g_array_index(queue->positions, uint64_t, queue->next));
        if (copy->header.is_capture || copy->size == 0)
                return;

        StackView stack = stack_view_of_copy(copy->sp, copy->bytes, copy->size);
        prefetch_bytes(stack.bytes, MIN(stack.size, PREFETCH_SIZE));
}

void copier_complete(Copier *copier, Record *record) {
        CopyQueue *queue = &copier->queues[record->cpu];
        SampleRecord *sample = &record->sample;
        const Abi *abi = sample->registers.abi;

        Taken taken = queue_take(copier, queue, record->time);
        prefetch_next_stack(copier, queue);

        const StackCopy *copy = taken.copy;
        const CaptureHeader *capture = taken.capture;
        if (!copy || (nsec_t) copy->header.time < record->time - COPY_AGE_MAX ||
            (copy->size > 0 && (!abi || copy->sp != sample->registers.values[abi->sp]))) {
                status_add(&stacks_not_copied, abi != NULL);
                return;
        }

        sample->hints = (TaskHints){
                true,      copy->uid, copy->nspid ?: ID_UNKNOWN, (nsec_t) copy->started, copy->cgroup_id,
                copy->keys
        };
        if (copy->size == 0) {
                status_add(&stacks_not_copied, copy->sp != 0);
                return;
        }

        sample->stack = stack_view_of_copy(copy->sp, copy->bytes, copy->size);
        if (capture)
                sample->capture = (Capture){ (const uint8_t *) (capture + 1), capture->size, capture->file,
                                             capture->bias };
}

void copier_end(Copier *copier, nsec_t until) {
        uint64_t oldest = copier->seen;

        FOREACH_ARRAY (queue, copier->queues, copier->n_cpus) {
                queue_take(copier, queue, until - COPY_AGE_MAX);
                if (queue->next < queue->positions->len)
                        oldest = MIN(oldest, g_array_index(queue->positions, uint64_t, queue->next));
                g_array_remove_range(queue->positions, 0, queue->next);
                queue->next = 0;
        }
        __atomic_store_n(copier->consumer, oldest, __ATOMIC_RELEASE);
}

static int copier_load(Copier *copier, bool announces) {
        CopierSettings settings = { .period = copier->period,
                                    .wakeup_bytes = copier->size / 2,
                                    .announces = announces };

        copier->object = object_open(&copier_object);
        if (!copier->object)
                return -errno;

        struct bpf_map *ring = bpf_object__find_map_by_name(copier->object, "copies");
        struct bpf_map *constants = bpf_object__find_map_by_name(copier->object, ".rodata");
        struct bpf_map *events = bpf_object__find_map_by_name(copier->object, "event_of_cpu");
        int r = bpf_map__set_max_entries(ring, copier->size)                               ?:
                        bpf_map__set_max_entries(events, copier->n_cpus)                   ?:
                        bpf_map__set_initial_value(constants, &settings, sizeof(settings)) ?:
                        object_load(copier->object);
        if (r < 0)
                return r;

        copier->ring_fd = bpf_map__fd(ring);
        copier->events_fd = bpf_map__fd(events);
        return object_attach(copier->object, "perfd_copy", &copier->link);
}

static int copier_map(Copier *copier) {
        void *mapping =
                mmap(NULL, copier->page_size, PROT_READ | PROT_WRITE, MAP_SHARED, copier->ring_fd, 0);
        if (mapping == MAP_FAILED)
                return -errno;
        copier->consumer = mapping;

        mapping = mmap(NULL, copier->page_size + 2 * copier->size, PROT_READ, MAP_SHARED, copier->ring_fd,
                       (off_t) copier->page_size);
        if (mapping == MAP_FAILED)
                return -errno;
        copier->producer = mapping;

        status_add(&rings_stack_bytes, (int64_t) copier->size);
        return 0;
}

int copier_new(nsec_t period, size_t ring_size, bool announces, Copier **ret, Error *error) {
        unsigned n_cpus = cpu_count_possible();
        g_autoptr(Copier) copier = g_malloc0(sizeof(Copier) + n_cpus * sizeof(CopyQueue));

        copier->period = period;
        copier->size = ring_size;
        copier->page_size = getpagesize();
        copier->n_cpus = n_cpus;
        FOREACH_ARRAY (queue, copier->queues, n_cpus)
                queue->positions = g_array_new(false, false, sizeof(uint64_t));

        int r = object_check_host(error);
        if (r < 0)
                return r;

        r = copier_load(copier, announces);
        if (r < 0)
                return object_explain(r, "Linux 5.15 or later", error);

        r = copier_map(copier);
        if (r < 0)
                return error_set(error, r, "cannot map the BPF ring: %m");

        *ret = g_steal_pointer(&copier);
        return 0;
}

void copier_free(Copier *copier) {
        if (copier->producer) {
                munmap((void *) copier->producer, copier->page_size + 2 * copier->size);
                status_add(&rings_stack_bytes, -(int64_t) copier->size);
        }
        if (copier->consumer)
                munmap(copier->consumer, copier->page_size);
        bpf_link__destroy(copier->link);
        bpf_object__close(copier->object);
        FOREACH_ARRAY (queue, copier->queues, copier->n_cpus)
                g_array_unref(queue->positions);
        g_free(copier);
}

int copier_attach(const Copier *copier, unsigned cpu, int event_fd) {
        uint64_t id;

        return negative_errno(ioctl(event_fd, PERF_EVENT_IOC_ID, &id)) ?:
                       bpf_map_update_elem(copier->events_fd, &cpu, &id, BPF_ANY);
}

static int map_fd(const Copier *copier, const char *name) {
        return bpf_object__find_map_fd_by_name(copier->object, name);
}

CaptureMaps copier_capture_maps(const Copier *copier) {
        return (CaptureMaps){ fcntl(copier->ring_fd, F_DUPFD_CLOEXEC, 0),
                              fcntl(map_fd(copier, "capture_inputs"), F_DUPFD_CLOEXEC, 0),
                              fcntl(map_fd(copier, "capture_programs"), F_DUPFD_CLOEXEC, 0) };
}

void copier_enter(const Copier *copier, const CaptureKeys *keys, const CaptureTarget *target) {
        CaptureTarget entry = *target;

        FOREACH_ARRAY (key, keys->values, CAPTURE_KEY_COUNT) {
                entry.key = *key;
                if (entry.key != 0)
                        bpf_map_update_elem(map_fd(copier, "capture_targets"),
                                            &(uint32_t){ *key % CAPTURE_TARGETS }, &entry, BPF_ANY);
        }
}

int copier_fd(const Copier *copier) {
        return copier->ring_fd;
}
