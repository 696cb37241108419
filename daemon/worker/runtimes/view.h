/* A view of untrusted bytes. What lies outside it reads as empty, or as zero. */
#pragma once

#include <string.h>

#include "common/macro.h"

typedef struct View {
        const uint8_t *data;
        size_t size;
} View;

static inline View view_from(View view, uint64_t offset) {
        return offset < view.size ? (View) { view.data + offset, view.size - offset } : (View) {};
}

static inline View view_slice(View view, uint64_t offset, uint64_t size) {
        view = view_from(view, offset);
        return (View) { view.data, MIN(view.size, size) };
}

/* Little-endian, as all of perfd's CPUs are. */
static inline uint64_t view_number(View view, uint64_t offset, size_t width) {
        uint64_t number = 0;

        if (offset < view.size && width <= view.size - offset)
                memcpy(&number, view.data + offset, width);
        return number;
}

static inline uint32_t view_u32(View view, uint64_t offset) {
        return view_number(view, offset, sizeof(uint32_t));
}

static inline uint64_t view_u64(View view, uint64_t offset) {
        return view_number(view, offset, sizeof(uint64_t));
}

/* A copy of the text at the start, up to a NUL or size_max bytes. NULL if it is empty. */
static inline char *view_text(View view, size_t size_max) {
        return view.size > 0 && view.data[0] ?
                       g_strndup((const char *) view.data,
                                 strnlen((const char *) view.data, MIN(view.size, size_max))) :
                       NULL;
}
