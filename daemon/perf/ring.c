#include <string.h>
#include <sys/mman.h>

#include "daemon/perf/ring.h"

#define COPY_PIECE_SIZE (16 * KIB)
#define PREFETCH_SIZE 384u /* of the records that follow the one being read */

static int ring_map_with(Ring *ring, int fd, size_t size, int protection) {
        size_t page_size = getpagesize();

        size = MAX(size, page_size);
        uint8_t *mapping = mmap(NULL, page_size + size, protection, MAP_SHARED, fd, 0);
        if (mapping == MAP_FAILED)
                return -errno;

        *ring = (Ring){ .control = (void *) mapping, .data = mapping + page_size, .size = size };
        return 0;
}

int ring_map(Ring *ring, int fd, size_t size) {
        return ring_map_with(ring, fd, size, PROT_READ | PROT_WRITE);
}

int ring_map_backward(Ring *ring, int fd, size_t size) {
        return ring_map_with(ring, fd, size, PROT_READ);
}

/* The copy goes from the newest record to the oldest, and the writer eats the ring from the other end. Each
 * piece counts if the writer had not reached it by the time that it was copied. So the ring is never paused,
 * which would lose the events that fell into the pause. */
uint64_t ring_copy_backward(const Ring *ring, size_t in_flight, uint8_t *buffer, Ring *ret) {
        /* The head counts down from 0, and points at the newest record. */
        uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE), written = -head;
        size_t intact = MIN(written, ring->size), copied = 0;

        while (copied < intact) {
                size_t start = (head + copied) & (ring->size - 1);
                size_t size = MIN(MIN(intact - copied, ring->size - start), COPY_PIECE_SIZE);

                memcpy(buffer + copied, ring->data + start, size);
                __atomic_thread_fence(__ATOMIC_ACQUIRE);

                uint64_t eaten =
                        head - __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) + in_flight;
                intact = MIN(intact, ring->size - MIN(eaten, ring->size));
                copied = MAX(copied, MIN(intact, copied + size));
        }

        *ret = (Ring){ .data = buffer, .size = ring->size, .end = copied };
        return written - copied;
}

void ring_unmap(Ring *ring) {
        if (ring->control)
                munmap(ring->control, getpagesize() + ring->size);
        *ring = (Ring){};
}

void ring_begin(Ring *ring) {
        /* Pairs with the kernel's barrier between writing a record and moving the head. */
        ring->end = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

void ring_end(Ring *ring) {
        /* The kernel may overwrite the records as soon as it sees this. */
        __atomic_store_n(&ring->control->data_tail, ring->position, __ATOMIC_RELEASE);
}

static const void *ring_at(const Ring *ring, size_t offset) {
        return ring->data + ((ring->position + offset) & (ring->size - 1));
}

const struct perf_event_header *ring_peek(const Ring *ring) {
        uint64_t left = ring->end - ring->position;
        const struct perf_event_header *header = ring_at(ring, 0);

        if (left < sizeof(*header) || header->size < sizeof(*header) || header->size > left)
                return NULL;
        return header;
}

uint64_t ring_peek_word(const Ring *ring, size_t offset) {
        return *(const uint64_t *) ring_at(ring, offset);
}

const struct perf_event_header *ring_read(Ring *ring, RecordBuffer *scratch) {
        const struct perf_event_header *header = ring_at(ring, 0);
        size_t before_wrap = ring->data + ring->size - (const uint8_t *) header;

        ring->position += header->size;
        if (header->size + PREFETCH_SIZE <= before_wrap)
                prefetch_bytes(ring_at(ring, 0), PREFETCH_SIZE);
        if (header->size <= before_wrap)
                return header;

        memcpy(mempcpy(scratch, header, before_wrap), ring->data, header->size - before_wrap);
        return (const void *) scratch;
}
