#include "daemon/runtimes/v8/lines.h"

#define CHUNK_LENGTH 4096U
#define POSITION_MAX (32 * MIB)
#define CHUNKS_MAX 16384

struct V8Lines {
        GHashTable *scripts; /* by key: how many lines end before each chunk, as far as has been counted */
        _Atomic size_t n_chunks;
};

V8Lines *v8_lines_new(void) {
        V8Lines *lines = g_new0(V8Lines, 1);

        lines->scripts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify) g_array_unref);
        return lines;
}

void v8_lines_free(V8Lines *lines) {
        g_hash_table_unref(lines->scripts);
        g_free(lines);
}

size_t v8_lines_size(const V8Lines *lines) {
        return lines->n_chunks * sizeof(uint32_t);
}

/* Adds the line ends among the first n units of a chunk. */
static bool count_chunk(V8Heap *heap, V8Object source, uint32_t chunk, uint32_t n, uint32_t *count) {
        gunichar2 units[CHUNK_LENGTH];
        uint32_t found = 0;

        if (!v8_string_read(heap, source, chunk * CHUNK_LENGTH, n, units))
                return false;

        for (uint32_t i = 0; i < n; i++)
                found += units[i] == '\n';
        *count += found;
        return true;
}

static GArray *counts_of(V8Lines *lines, uint64_t key) {
        if (lines->n_chunks > CHUNKS_MAX) {
                g_hash_table_remove_all(lines->scripts);
                lines->n_chunks = 0;
        }

        GArray *counts = g_hash_table_lookup(lines->scripts, GSIZE_TO_POINTER(key));
        if (!counts) {
                counts = g_array_set_size(g_array_new(false, true, sizeof(uint32_t)), 1);
                g_hash_table_insert(lines->scripts, GSIZE_TO_POINTER(key), counts);
                lines->n_chunks += 32; /* about what an entry costs */
        }
        return counts;
}

uint32_t v8_lines_find(V8Lines *lines, V8Heap *heap, uint64_t key, uint64_t script, uint32_t position) {
        V8Object source = v8_field(heap, script + V8_SCRIPT_SOURCE);
        uint32_t chunk = position / CHUNK_LENGTH, count = 0;

        if (position > POSITION_MAX)
                return 0;

        if (chunk > 0) {
                GArray *counts = counts_of(lines, key);

                count = g_array_index(counts, uint32_t, MIN(chunk, counts->len - 1));
                for (; counts->len <= chunk; lines->n_chunks++) {
                        if (!count_chunk(heap, source, counts->len - 1, CHUNK_LENGTH, &count))
                                return 0;
                        g_array_append_val(counts, count);
                }
        }
        if (!count_chunk(heap, source, chunk, position % CHUNK_LENGTH, &count))
                return 0;

        int64_t line = (int64_t) count + 1 + (int32_t) v8_smi(heap, script + V8_SCRIPT_LINE_OFFSET);
        return line > 0 && line <= INT32_MAX ? line : 0;
}
