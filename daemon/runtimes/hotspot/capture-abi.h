/* What the JVM's capture program and the daemon agree on. A capture is an array of the 32-bit ids of
 * compiled methods. */
#pragma once

#include <linux/types.h>

#define CODE_HEAPS_MAX 4

/* The map has a byte for each segment of a heap, which tells how far to go back towards the first of its
 * block. */
#define SEGMENT_FREE 0xff

typedef struct CodeHeap {
        __u64 low, high, map;
        __u64 shift; /* gives the size of a segment */
} CodeHeap;

typedef struct JvmParameters {
        CodeHeap heaps[CODE_HEAPS_MAX];
        __u32 header_size_at, id_at; /* from the start of a block */
        __u32 nmethod_size;
} JvmParameters;
