/* Reads which functions have been inlined where in optimised code. */
#pragma once

#include "daemon/runtimes/v8/heap.h"

#define V8_NOT_INLINED (-1)

/* One inlined call. */
typedef struct V8Call {
        int32_t caller; /* an earlier call, or V8_NOT_INLINED */
        uint32_t reserved;
        uint64_t shared;
        V8Identity identity;
} V8Call;

/* Lasts until the next one starts. */
typedef struct V8Stretch {
        uint32_t offset;
        int32_t call; /* the innermost, or V8_NOT_INLINED */
} V8Stretch;

typedef struct V8Inlining {
        GArray *calls, *stretches;
} V8Inlining;

void v8_inlining_clear(V8Inlining *inlining);

/* Fails unless the code is still where, and what, the sample found it to be. */
bool v8_inlining_read(V8Heap *heap, const V8Sighting *sighting, V8Inlining *ret);

/* The innermost call at an offset into the code. */
int32_t v8_stretches_find(const V8Stretch *stretches, size_t n, uint32_t offset);
