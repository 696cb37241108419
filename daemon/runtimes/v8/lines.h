/* Turns positions in a script into lines. V8 works those out only when asked, so the source is counted
 * through, once. */
#pragma once

#include "daemon/runtimes/v8/heap.h"

typedef struct V8Lines V8Lines;

V8Lines *v8_lines_new(void);
void v8_lines_free(V8Lines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(V8Lines, v8_lines_free)

/* In bytes. Safe on any thread. */
size_t v8_lines_size(const V8Lines *lines);

/* The key stands for this one script. Returns 0 if the line is not known. */
uint32_t v8_lines_find(V8Lines *lines, V8Heap *heap, uint64_t key, uint64_t script, uint32_t position);
