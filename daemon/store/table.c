#include "daemon/store/table.h"

static _Thread_local int64_t thread_bytes;

int64_t vector_thread_bytes(void) {
        return thread_bytes;
}

void *vector_reallocate(void *items, size_t *capacity, size_t wanted, size_t item_size) {
        size_t grown = MAX(wanted, *capacity + *capacity / 2 + 8);

        thread_bytes += (int64_t) ((grown - *capacity) * item_size);
        *capacity = grown;
        return g_realloc_n(items, grown, item_size);
}

void vector_release(void *items, size_t capacity, size_t item_size) {
        thread_bytes -= (int64_t) (capacity * item_size);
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
