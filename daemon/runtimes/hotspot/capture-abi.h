/* What the JVM's capture program and the daemon agree on. */
#pragma once

#include <linux/types.h>

#define CODE_HEAPS_MAX 4
#define JVM_SIGHTINGS_MAX 2048

/* The map has a byte for each segment of a heap, which tells how far to go back towards the first of its
 * block. */
#define SEGMENT_FREE 0xff

typedef struct CodeHeap {
        __u64 low, high, map;
        __u64 shift; /* gives the size of a segment */
} CodeHeap;

typedef struct CodeCache {
        CodeHeap heaps[CODE_HEAPS_MAX];
        __u64 n_heaps;
        __u64 low, high; /* around them all */
        __u64 interpreter, interpreter_size;
} CodeCache;

typedef struct JvmParameters {
        CodeCache cache;
        __u64 unloads_address;
        __s16 method_at;                  /* from an interpreted frame's fp */
        __u16 id_at;                      /* from the start of a block */
        __u16 const_at, pool_at, name_at; /* on the way from a Method to its name */
} JvmParameters;

/* A word that pointed into the code cache, and what was there. */
typedef struct JvmSighting {
        __u32 offset; /* from the cache's low end */
        __u32 id;     /* of a compiled method, or in the interpreter that of the frame's Method */
} JvmSighting;

typedef struct JvmCapture {
        __u32 n_unloads; /* of classes, plus one; 0 if the JVM does not count them */
        __u32 is_whole;
        JvmSighting sightings[]; /* the pc, the registers, and then up the stack */
} JvmCapture;

/* Changes when a method is redefined. No compilation has an id so high. */
static inline __attribute__((always_inline)) __u32 method_id(__u64 method,
                                                             __u64 constant,
                                                             __u64 pool,
                                                             __u16 name) {
        const __u64 odd = 0x9e3779b97f4a7c15;

        return (((method * odd + constant) * odd + pool) * odd + name) * odd >> 32 | 1U << 31;
}
