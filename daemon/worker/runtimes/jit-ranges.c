/* A sorted array cut into chunks, so that an insertion moves little. A tree would take four times the
 * memory.
 */

#include <string.h>

#include "daemon/worker/runtimes/jit-ranges.h"

#define CHUNK_RANGES 128

/* When all files together have many, each gets only a few. */
#define ALL_RANGES_MANY MIB
#define RANGES_FEW (8 * KIB)

typedef struct Chunk {
        size_t n; /* never 0 */
        JitRange ranges[CHUNK_RANGES];
} Chunk;

typedef struct Position {
        size_t chunk, index;
} Position;

static size_t n_all_ranges;

static uint64_t range_end(const JitRange *range) {
        return range->start + range->size;
}

static size_t count_chunks(const JitRanges *ranges) {
        return ranges->chunks ? ranges->chunks->len : 0;
}

static Chunk *chunk_at(const JitRanges *ranges, size_t index) {
        return ranges->chunks->pdata[index];
}

static JitRange *range_at(const JitRanges *ranges, Position at) {
        if (at.chunk >= count_chunks(ranges) || at.index >= chunk_at(ranges, at.chunk)->n)
                return NULL;
        return &chunk_at(ranges, at.chunk)->ranges[at.index];
}

/* Of the first range that ends after the address, or else just past the last. */
static Position position_of(const JitRanges *ranges, uint64_t address) {
        if (count_chunks(ranges) == 0)
                return (Position){};

        size_t n = PARTITION_POINT(i, count_chunks(ranges) - 1,
                                   range_end(&chunk_at(ranges, i)->ranges[chunk_at(ranges, i)->n - 1]) <=
                                           address);
        const Chunk *chunk = chunk_at(ranges, n);
        return (Position){ n, PARTITION_POINT(i, chunk->n, range_end(&chunk->ranges[i]) <= address) };
}

static Chunk *add_chunk(JitRanges *ranges, size_t index) {
        Chunk *chunk = g_new0(Chunk, 1);

        ranges->chunks = ranges->chunks ?: g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_insert(ranges->chunks, (int) index, chunk);
        return chunk;
}

/* Its place must be free. */
static void insert(JitRanges *ranges, JitRange range) {
        Position at = position_of(ranges, range.start);
        Chunk *chunk = count_chunks(ranges) > 0 ? chunk_at(ranges, at.chunk) : add_chunk(ranges, 0);

        if (chunk->n == CHUNK_RANGES) {
                /* Addresses mostly ascend, and then chunks are left full. */
                size_t n_kept = at.index == CHUNK_RANGES ? CHUNK_RANGES : CHUNK_RANGES / 2;
                Chunk *next = add_chunk(ranges, at.chunk + 1);

                next->n = chunk->n - n_kept;
                memcpy(next->ranges, chunk->ranges + n_kept, next->n * sizeof(range));
                chunk->n = n_kept;
                if (at.index >= n_kept) {
                        chunk = next;
                        at.index -= n_kept;
                }
        }

        memmove(chunk->ranges + at.index + 1, chunk->ranges + at.index,
                (chunk->n++ - at.index) * sizeof(range));
        chunk->ranges[at.index] = range;
        ranges->n++;
        n_all_ranges++;
}

static void remove_at(JitRanges *ranges, Position at) {
        Chunk *chunk = chunk_at(ranges, at.chunk);

        memmove(chunk->ranges + at.index, chunk->ranges + at.index + 1,
                (--chunk->n - at.index) * sizeof(JitRange));
        if (chunk->n == 0)
                g_ptr_array_remove_index(ranges->chunks, at.chunk);
        ranges->n--;
        n_all_ranges--;
}

void jit_ranges_clear(JitRanges *ranges) {
        g_clear_pointer(&ranges->chunks, g_ptr_array_unref);
        n_all_ranges -= ranges->n;
        ranges->n = 0;
}

void jit_ranges_erase(JitRanges *ranges, uint64_t start, uint64_t end) {
        for (;;) {
                Position at = position_of(ranges, start);
                JitRange *range = range_at(ranges, at);
                if (!range || range->start >= end)
                        return;

                JitRange old = *range;
                if (old.start < start)
                        range->size = start - old.start;
                else
                        remove_at(ranges, at);
                if (range_end(&old) > end)
                        insert(ranges, (JitRange){ end, old.entry, range_end(&old) - end, old.check });
        }
}

static int newest_first(const void *a, const void *b) {
        return CMP(((const JitRange *) b)->entry, ((const JitRange *) a)->entry);
}

static void keep_newest(JitRanges *ranges, size_t n_kept) {
        g_autoptr(GArray) all = g_array_sized_new(false, false, sizeof(JitRange), ranges->n);

        FOREACH_POINTER (Chunk, chunk, ranges->chunks)
                g_array_append_vals(all, chunk->ranges, chunk->n);
        if (n_kept < all->len)
                g_array_sort(all, newest_first);

        jit_ranges_clear(ranges);
        FOREACH_ARRAY (range, (const JitRange *) all->data, MIN(n_kept, all->len))
                insert(ranges, *range);
}

void jit_ranges_put(JitRanges *ranges, JitRange range) {
        size_t n_max = n_all_ranges > ALL_RANGES_MANY ? RANGES_FEW : JIT_RANGES_MAX;

        jit_ranges_erase(ranges, range.start, range_end(&range));
        insert(ranges, range);

        if (ranges->n > n_max)
                keep_newest(ranges, ranges->n / 2);
        else if (count_chunks(ranges) > 8 + ranges->n / (CHUNK_RANGES / 4))
                keep_newest(ranges, ranges->n); /* Erasing has left the chunks nearly empty. */
}

const JitRange *jit_ranges_find(const JitRanges *ranges, uint64_t address) {
        const JitRange *range = range_at(ranges, position_of(ranges, address));

        return range && range->start <= address ? range : NULL;
}
