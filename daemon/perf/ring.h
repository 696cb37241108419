/* Reads the records of one perf_event ring in place. */
#pragma once

#include <linux/perf_event.h>

#include "common/macro.h"

typedef struct Ring {
        struct perf_event_mmap_page *control;
        const uint8_t *data;
        uint64_t size;          /* of data; a power of two */
        uint64_t position, end; /* the records not yet read, as byte counts that never wrap */
} Ring;

/* Room for any record, since its size is a 16-bit number. */
typedef struct RecordBuffer {
        uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
} RecordBuffer;

int ring_map(Ring *ring, int fd, size_t size);
/* For an event with write_backward. The kernel overwrites the oldest records, and waits for no reader. */
int ring_map_backward(Ring *ring, int fd, size_t size);
void ring_unmap(Ring *ring);

/* Copies a backward ring into buffer, which has its size, while the kernel goes on writing. The copy is a
 * pass over its whole records, newest first. in_flight is how much the kernel may have written beyond the
 * head. Returns how many older bytes are gone. */
uint64_t ring_copy_backward(const Ring *ring, size_t in_flight, uint8_t *buffer, Ring *ret);

/* A pass reads the records that were complete at ring_begin(). They stay untouched until ring_end(). */
void ring_begin(Ring *ring);
void ring_end(Ring *ring);

/* The next record's header, which never wraps. NULL at the end of the pass. */
const struct perf_event_header *ring_peek(const Ring *ring);
/* One 8-byte word of the next record. */
uint64_t ring_peek_word(const Ring *ring, size_t offset);
/* The next record whole: in place, or in scratch if it wraps. Follows a ring_peek() that found one. */
const struct perf_event_header *ring_read(Ring *ring, RecordBuffer *scratch);
