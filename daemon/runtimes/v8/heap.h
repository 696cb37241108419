/* Reads the heap of a process that is running, and that may put anything there. */
#pragma once

#include "daemon/runtimes/target.h"
#include "daemon/runtimes/v8/capture-abi.h"

#define HEAP_BLOCK_SIZE 512
#define HEAP_BLOCKS 97

typedef struct V8Heap {
        V8Layout layout;
        Target *target;

        /* An object is read a field at a time, and fetched a block at a time. */
        uint64_t addresses[HEAP_BLOCKS];
        uint8_t blocks[HEAP_BLOCKS][HEAP_BLOCK_SIZE];

        uint8_t used[HEAP_BLOCKS]; /* since v8_heap_begin(), in the order of their first use */
        bool is_used[HEAP_BLOCKS];
        size_t n_used;
} V8Heap;

void v8_heap_open(V8Heap *heap, const V8Layout *layout, Target *target);

/* Gives zeroes for what cannot be read. */
bool v8_read(V8Heap *heap, uint64_t address, void *buffer, size_t size);

static inline uint64_t v8_word(V8Heap *heap, uint64_t address) {
        uint64_t word;

        v8_read(heap, address, &word, sizeof(word));
        return word;
}

#include "daemon/runtimes/v8/objects.h"

/* The reads after a refresh see the memory as it is then. They are expected to repeat those between the
 * beginning and the end, so one call fetches them all. */
void v8_heap_begin(V8Heap *heap);
void v8_heap_end(V8Heap *heap);
void v8_heap_refresh(V8Heap *heap);

/* Reads n UTF-16 code units, from the one at offset on. */
bool v8_string_read(V8Heap *heap, V8Object string, uint32_t offset, uint32_t n, gunichar2 *units);

/* In UTF-8, cut to a sane length. It is empty for what is not a string, and NULL if it cannot be read. */
char *v8_string_text(V8Heap *heap, V8Object string);
