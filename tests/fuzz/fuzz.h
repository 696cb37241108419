/* What the libFuzzer targets share. `run` in this folder builds and runs them. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/macro.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Hands the input out piece by piece, and zeroes once it has run out. */
typedef struct Input {
        const uint8_t *data;
        size_t size;
} Input;

static inline void input_take(Input *input, void *ret, size_t size) {
        size_t n = MIN(size, input->size);

        memset(mempcpy(ret, input->data, n), 0, size - n);
        input->data += n;
        input->size -= n;
}

#define TAKE(input, type)                                                                                   \
        ({                                                                                                  \
                type taken_;                                                                                \
                input_take((input), &taken_, sizeof(taken_));                                               \
                taken_;                                                                                     \
        })

/* Lets the sanitizer check what a parser says may be read. */
static inline void touch(const void *bytes, size_t size) {
        static volatile uint8_t sink;

        FOREACH_ARRAY (byte, (const uint8_t *) bytes, size)
                sink = sink + *byte;
}

static inline void touch_text(const char *text) {
        touch(text, text ? strlen(text) : 0);
}

static inline int file_of(const uint8_t *data, size_t size) {
        int fd = memfd_create("input", MFD_CLOEXEC);

        g_assert(pwrite(fd, data, size, 0) == (ssize_t) size);
        return fd;
}
