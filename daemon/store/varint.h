/* Numbers in LEB128, and a reader that cannot overrun. */
#pragma once

#include "daemon/store/table.h"

#define VARINT_SIZE_MAX 10

typedef struct Span {
        const uint8_t *data;
        size_t size;
} Span;

static inline Span bytes_span(const Bytes *bytes) {
        return (Span) { bytes->items, bytes->n };
}

static inline uint8_t *varint_put(uint8_t *next, uint64_t value) {
        for (; value >= 0x80; value >>= 7)
                *next++ = value | 0x80;
        *next++ = value;
        return next;
}

static inline void bytes_append_varint(Bytes *bytes, uint64_t value) {
        uint8_t buffer[VARINT_SIZE_MAX];

        bytes_append(bytes, buffer, varint_put(buffer, value) - buffer);
}

/* Once it has failed it stays failed, so that a decoder can check once, at the end. */
typedef struct Cursor {
        Span rest;
        bool failed;
} Cursor;

static inline uint64_t cursor_varint(Cursor *cursor) {
        uint64_t value = 0;

        for (unsigned shift = 0; cursor->rest.size > 0 && shift < 64; shift += 7) {
                uint8_t byte = *cursor->rest.data++;

                cursor->rest.size--;
                value |= (uint64_t) (byte & 0x7f) << shift;
                if (G_LIKELY(byte < 0x80))
                        return value;
        }
        cursor->failed = true;
        return 0;
}

/* Empty if there is not that much. */
static inline Span cursor_take(Cursor *cursor, uint64_t size) {
        if (size > cursor->rest.size) {
                cursor->failed = true;
                return (Span) {};
        }

        Span taken = { cursor->rest.data, size };
        if (size > 0)
                cursor->rest = (Span) { taken.data + size, cursor->rest.size - size };
        return taken;
}
