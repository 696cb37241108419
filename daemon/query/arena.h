/* Memory that is handed out in pieces and freed as a whole, with the result that owns it. */
#pragma once

#include "daemon/query/query.h"

Arena *arena_new(void);
void arena_free(Arena *arena);

/* Zeroed. */
void *arena_allocate(Arena *arena, size_t size);
#define arena_array(arena, Type, n) ((Type *) arena_allocate(arena, sizeof(Type) * (n)))

void *arena_copy(Arena *arena, const void *data, size_t size);
/* NULL stays NULL. */
const char *arena_string(Arena *arena, const char *string);

size_t arena_bytes(const Arena *arena);
