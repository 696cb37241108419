/* Reads the numbers of call frame information. Past the end they are all zero, and failed is set. */
#pragma once

#include <string.h>

#include "common/macro.h"

typedef struct Cursor {
        const uint8_t *next, *end;
        bool failed;
} Cursor;

static inline Cursor cursor_take(Cursor *cursor, uint64_t size) {
        if (size > (uint64_t) (cursor->end - cursor->next)) {
                *cursor = (Cursor) { cursor->end, cursor->end, true };
                return *cursor;
        }
        cursor->next += size;
        return (Cursor) { cursor->next - size, cursor->next };
}

static inline uint64_t cursor_unsigned(Cursor *cursor, unsigned size) {
        Cursor bytes = cursor_take(cursor, size);
        uint64_t number = 0;

        if (!bytes.failed)
                memcpy(&number, bytes.next, size);
        return number;
}

static inline int64_t sign_extend(uint64_t number, unsigned n_bits) {
        return n_bits >= 64 ? (int64_t) number : (int64_t) (number << (64 - n_bits)) >> (64 - n_bits);
}

static inline int64_t cursor_signed(Cursor *cursor, unsigned size) {
        return sign_extend(cursor_unsigned(cursor, size), 8 * size);
}

static inline uint64_t cursor_uleb(Cursor *cursor) {
        uint64_t number = 0, byte = 0x80;

        for (unsigned shift = 0; (byte & 0x80) && shift < 64; shift += 7) {
                byte = cursor_unsigned(cursor, 1);
                number |= (byte & 0x7f) << shift;
        }
        return number;
}

static inline int64_t cursor_sleb(Cursor *cursor) {
        const uint8_t *start = cursor->next;
        uint64_t number = cursor_uleb(cursor);

        return cursor->failed ? 0 : sign_extend(number, 7 * (cursor->next - start));
}
