#include <sys/mman.h>

#include "daemon/store/table.h"

/* A vector of this size has a mapping of its own. Clearing a whole huge page for it costs less than faulting
 * in the small ones. */
#define MAPPED_SIZE_MIN (256 * KIB)
#define HUGE_PAGE_SIZE (2 * MIB)

static thread_local int64_t thread_bytes;
static thread_local bool thread_uses_huge_pages;

void vector_use_huge_pages(bool use) {
        thread_uses_huge_pages = use;
}

int64_t vector_thread_bytes(void) {
        return thread_bytes;
}

static void *remap(void *items, size_t had, size_t size) {
        bool was_mapped = had >= MAPPED_SIZE_MIN;
        void *moved = was_mapped ?
                              mremap(items, had, size, MREMAP_MAYMOVE) :
                              mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (moved == MAP_FAILED)
                g_error("Cannot allocate %zu bytes: %s", size, g_strerror(errno));
        if (thread_uses_huge_pages)
                madvise(moved, size, MADV_HUGEPAGE);
        if (!was_mapped && had > 0) {
                memcpy(moved, items, had);
                g_free(items);
        }
        return moved;
}

void *vector_reallocate(void *items, size_t *capacity, size_t wanted, size_t item_size) {
        size_t grown = MAX(wanted, *capacity + *capacity / 2 + 8), size;

        if (!g_size_checked_mul(&size, grown, item_size) || size > SSIZE_MAX)
                g_error("Cannot allocate %zu items", grown);
        if (size >= MAPPED_SIZE_MIN && thread_uses_huge_pages) {
                size = (size + HUGE_PAGE_SIZE - 1) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
                grown = size / item_size;
        }
        items = size >= MAPPED_SIZE_MIN ? remap(items, *capacity * item_size, size) : g_realloc(items, size);

        thread_bytes += (int64_t) ((grown - *capacity) * item_size);
        *capacity = grown;
        return items;
}

void vector_release(void *items, size_t capacity, size_t item_size) {
        thread_bytes -= (int64_t) (capacity * item_size);
        if (capacity * item_size >= MAPPED_SIZE_MIN)
                munmap(items, capacity * item_size);
        else
                g_free(items);
}

void table_rehash(Numbers *slots, const void *items, size_t n, size_t item_size, size_t key_size) {
        size_t n_slots = MAX(slots->n * 2, 64);

        vector_zero(slots, n_slots);
        for (size_t i = 0; i < n; i++) {
                const char *key = (const char *) items + i * item_size;

                /* The commonest size gets code of its own. */
                if (key_size == 8)
                        *table_slot(slots, items, item_size, key, 8) = i + 1;
                else
                        *table_slot(slots, items, item_size, key, key_size) = i + 1;
        }
}

void ranking_sort(Ranking *ranking) {
        g_auto(Ranking) spare = {};
        uint64_t varying = 0;

        VECTOR_FOREACH (item, ranking)
                varying |= item->key ^ ranking->items[0].key;

        while (varying != 0) {
                unsigned shift = __builtin_ctzll(varying);
                size_t starts[257] = {};

                vector_resize(&spare, ranking->n);
                VECTOR_FOREACH (item, ranking)
                        starts[(uint8_t) (item->key >> shift) + 1]++;
                for (size_t i = 1; i < 256; i++)
                        starts[i] += starts[i - 1];
                VECTOR_FOREACH (item, ranking)
                        spare.items[starts[(uint8_t) (item->key >> shift)]++] = *item;

                Ranking sorted = spare;
                spare = *ranking;
                *ranking = sorted;
                varying &= ~(UINT64_C(0xff) << shift);
        }
}
