/* Arrays and hash tables of small records held by value. GLib's cost a call or an allocation for each item,
 * which is more than a sample may take. All start out zeroed. */
#pragma once

#include <string.h>

#include "common/macro.h"

#define VECTOR(Type)                                                                                        \
        struct {                                                                                            \
                Type *items;                                                                                \
                size_t n, capacity;                                                                         \
        }

typedef VECTOR(uint8_t) Bytes;
typedef VECTOR(uint32_t) Numbers;
typedef VECTOR(uint64_t) Weights;

/* Bytes that the calling thread has taken for vectors and tables, less those it gave back. */
int64_t vector_thread_bytes(void);

/* For the calling thread's large vectors from now on. It suits those that are short-lived. */
void vector_use_huge_pages(bool use);

void *vector_reallocate(void *items, size_t *capacity, size_t wanted, size_t item_size);
void vector_release(void *items, size_t capacity, size_t item_size);

/* New items are not initialised. */
#define vector_resize(vector, count)                                                                        \
        ({                                                                                                  \
                typeof(vector) resized_ = (vector);                                                         \
                size_t wanted_ = (count);                                                                   \
                if (G_UNLIKELY(wanted_ > resized_->capacity))                                               \
                        resized_->items = vector_reallocate(resized_->items, &resized_->capacity, wanted_,  \
                                                            sizeof(*resized_->items));                      \
                resized_->n = wanted_;                                                                      \
                resized_->items;                                                                            \
        })

/* Grows to at least count items, and zeroes the new ones. */
#define vector_extend(vector, count)                                                                        \
        ({                                                                                                  \
                typeof(vector) extended_ = (vector);                                                        \
                size_t had_ = extended_->n, needs_ = (count);                                               \
                if (needs_ > had_)                                                                          \
                        memset(vector_resize(extended_, needs_) + had_, 0,                                  \
                               (needs_ - had_) * sizeof(*extended_->items));                                \
                extended_->items;                                                                           \
        })

#define vector_zero(vector, count) ((vector)->n = 0, vector_extend(vector, count))

#define vector_push(vector, ...)                                                                            \
        ({                                                                                                  \
                typeof(vector) pushed_ = (vector);                                                          \
                typeof(*pushed_->items) item_ = (__VA_ARGS__);                                              \
                size_t last_ = pushed_->n;                                                                  \
                (void) (vector_resize(pushed_, last_ + 1)[last_] = item_);                                  \
        })

#define vector_clear(vector)                                                                                \
        ({                                                                                                  \
                vector_release((vector)->items, (vector)->capacity, sizeof(*(vector)->items));              \
                (vector)->items = NULL;                                                                     \
                (void) ((vector)->n = (vector)->capacity = 0);                                              \
        })

#define VECTOR_FOREACH(item, vector) FOREACH_ARRAY (item, (vector)->items, (vector)->n)

#define DEFINE_VECTOR_CLEANUP(Type)                                                                         \
        static inline void Type##_clear(Type *vector) {                                                     \
                vector_clear(vector);                                                                       \
        }                                                                                                   \
        G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Type, Type##_clear)

DEFINE_VECTOR_CLEANUP(Bytes)
DEFINE_VECTOR_CLEANUP(Numbers)
DEFINE_VECTOR_CLEANUP(Weights)

static inline void bytes_append(Bytes *bytes, const void *data, size_t size) {
        size_t n = bytes->n;

        if (size > 0)
                memcpy(vector_resize(bytes, n + size) + n, data, size);
}

/* A vector whose items are also found by their first key_size bytes: a multiple of 4, with no padding. */
#define TABLE(Type)                                                                                         \
        struct {                                                                                            \
                Type *items;                                                                                \
                size_t n, capacity;                                                                         \
                Numbers slots;                                                                              \
        }

#define NONE UINT32_MAX

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
        unsigned __int128 product = (unsigned __int128) (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

        return (uint64_t) product ^ (uint64_t) (product >> 64);
}

static inline __attribute__((always_inline)) uint64_t table_hash(const void *key, size_t key_size) {
        uint64_t hash = key_size;

        for (size_t i = 0; i < key_size; i += 8) {
                uint64_t word = 0;

                memcpy(&word, (const char *) key + i, key_size - i < 8 ? 4 : 8);
                hash = hash_mix(hash, word);
        }
        return hash;
}

/* The slot that holds the key's index plus one, or the empty one where it belongs. */
static inline __attribute__((always_inline)) uint32_t *
table_slot(const Numbers *slots, const void *items, size_t item_size, const void *key, size_t key_size) {
        for (uint64_t hash = table_hash(key, key_size);; hash++) {
                uint32_t *slot = &slots->items[hash & (slots->n - 1)];

                if (*slot == 0 || memcmp((const char *) items + (*slot - 1) * item_size, key, key_size) == 0)
                        return slot;
        }
}

void table_rehash(Numbers *slots, const void *items, size_t n, size_t item_size, size_t key_size);

#define table_prefetch(table, key, key_size)                                                                \
        ((table)->n == 0 ?                                                                                  \
                 (void) 0 :                                                                                 \
                 __builtin_prefetch(                                                                        \
                         &(table)->slots.items[table_hash(key, key_size) & ((table)->slots.n - 1)]))

/* The index of the item with that key, or NONE. */
#define table_find(table, key, key_size)                                                                    \
        ((table)->n == 0 ?                                                                                  \
                 NONE :                                                                                     \
                 *table_slot(&(table)->slots, (table)->items, sizeof(*(table)->items), key, key_size) - 1)

/* The index of the item with the same key as *item, which is added if there is none. */
#define table_intern(table, item, key_size)                                                                 \
        ({                                                                                                  \
                typeof(table) table_ = (table);                                                             \
                const typeof(*table_->items) *new_ = (item);                                                \
                if (G_UNLIKELY(table_->n * 2 >= table_->slots.n))                                           \
                        table_rehash(&table_->slots, table_->items, table_->n, sizeof(*new_), key_size);    \
                uint32_t *slot_ = table_slot(&table_->slots, table_->items, sizeof(*new_), new_, key_size); \
                if (*slot_ == 0) {                                                                          \
                        vector_push(table_, *new_);                                                         \
                        *slot_ = table_->n;                                                                 \
                }                                                                                           \
                *slot_ - 1;                                                                                 \
        })

/* The same as a pointer, good until the next addition. */
#define table_get(table, item, key_size)                                                                    \
        ({                                                                                                  \
                uint32_t index_ = table_intern(table, item, key_size);                                      \
                &(table)->items[index_];                                                                    \
        })

/* Empties it, and keeps the memory. */
#define table_reset(table) ((void) ((table)->n = (table)->slots.n = 0))
#define table_clear(table) (vector_clear(table), vector_clear(&(table)->slots))

typedef struct Ranked {
        uint64_t key;
        uint32_t index;
} Ranked;

typedef VECTOR(Ranked) Ranking;
DEFINE_VECTOR_CLEANUP(Ranking)

/* By key, least first. Stable, and linear in time. */
void ranking_sort(Ranking *ranking);
