#include <string.h>

#include "daemon/query/arena.h"

/* Large enough for malloc to map it, so that freeing gives it back at once. */
#define CHUNK_SIZE (256 * KIB)
#define ALIGNMENT 8

struct Arena {
        GPtrArray *chunks;
        char *next;
        size_t left, bytes;
};

Arena *arena_new(void) {
        Arena *arena = g_new0(Arena, 1);

        arena->chunks = g_ptr_array_new_with_free_func(g_free);
        return arena;
}

void arena_free(Arena *arena) {
        g_ptr_array_unref(arena->chunks);
        g_free(arena);
}

static void *add_chunk(Arena *arena, size_t size) {
        void *chunk = g_malloc0(size);

        g_ptr_array_add(arena->chunks, chunk);
        arena->bytes += size;
        return chunk;
}

void *arena_allocate(Arena *arena, size_t size) {
        size = MAX((size + ALIGNMENT - 1) / ALIGNMENT, 1) * ALIGNMENT;
        if (size > CHUNK_SIZE / 4)
                return add_chunk(arena, size);

        if (size > arena->left) {
                arena->next = add_chunk(arena, CHUNK_SIZE);
                arena->left = CHUNK_SIZE;
        }
        arena->left -= size;
        arena->next += size;
        return arena->next - size;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
        void *copy = arena_allocate(arena, size);

        return size > 0 ? memcpy(copy, data, size) : copy;
}

const char *arena_string(Arena *arena, const char *string) {
        return string ? arena_copy(arena, string, strlen(string) + 1) : NULL;
}

size_t arena_bytes(const Arena *arena) {
        return arena->bytes;
}
