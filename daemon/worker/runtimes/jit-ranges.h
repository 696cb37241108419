/* Which entry of a JIT's file holds for each address. A later entry takes over what it covers. */
#pragma once

#include "common/macro.h"

/* Past this, the older ranges are forgotten. */
#define JIT_RANGES_MAX (256 * KIB)

typedef struct JitRange {
        uint64_t start;
        uint64_t entry; /* where it is in the file: names are not kept in memory */
        uint32_t size;
        uint32_t check; /* the caller's */
} JitRange;

typedef struct JitRanges {
        GPtrArray *chunks;
        size_t n;
} JitRanges;

void jit_ranges_clear(JitRanges *ranges);

/* A range must not be empty, nor pass the end of the address space. */
void jit_ranges_put(JitRanges *ranges, JitRange range);
void jit_ranges_erase(JitRanges *ranges, uint64_t start, uint64_t end);

/* Lasts until the ranges are next changed. */
const JitRange *jit_ranges_find(const JitRanges *ranges, uint64_t address);
