#include <string.h>

#include "daemon/runtimes/v8/heap.h"

#define TEXT_LENGTH_MAX 512
#define STRING_PIECES_MAX 64

/* The bits of a string's type. */
enum {
        STRING_SEQUENTIAL = 0,
        STRING_CONS = 1,
        STRING_EXTERNAL = 2,
        STRING_SLICED = 3,
        STRING_THIN = 5,
        STRING_SHAPE_MASK = 7,
        STRING_ONE_BYTE = 1 << 3,
        STRING_UNCACHED = 1 << 4,
};

/* Its characters, its first half or the string that it stands for; then its second half, its offset in that
 * string or the address of its characters. */
#define STRING_FIRST 16
#define STRING_SECOND 24

void v8_heap_open(V8Heap *heap, const V8Layout *layout, Target *target) {
        heap->layout = *layout;
        heap->target = target;
        memset(heap->addresses, 0, sizeof(heap->addresses));
        v8_heap_begin(heap);
}

void v8_heap_begin(V8Heap *heap) {
        memset(heap->is_used, 0, sizeof(heap->is_used));
        heap->n_used = 0;
}

void v8_heap_end(V8Heap *heap) {
        memset(heap->is_used, true, sizeof(heap->is_used));
}

void v8_heap_refresh(V8Heap *heap) {
        TargetPiece pieces[HEAP_BLOCKS];

        for (size_t i = 0; i < heap->n_used; i++)
                pieces[i] = (TargetPiece){ heap->addresses[heap->used[i]], heap->blocks[heap->used[i]],
                                           HEAP_BLOCK_SIZE };
        target_read_many(heap->target, pieces, heap->n_used);

        memset(heap->addresses, 0, sizeof(heap->addresses));
        for (size_t i = 0; i < heap->n_used; i++)
                if (pieces[i].ok)
                        heap->addresses[heap->used[i]] = pieces[i].address;
}

static bool fetch(V8Heap *heap, uint64_t address, void *buffer, size_t size) {
        size_t offset = address % HEAP_BLOCK_SIZE, index = address / HEAP_BLOCK_SIZE % HEAP_BLOCKS;
        uint64_t block = address - offset;

        if (block == 0)
                return false;
        if (offset + size > HEAP_BLOCK_SIZE)
                return target_read(heap->target, address, buffer, size);

        if (heap->addresses[index] != block) {
                heap->addresses[index] = 0;
                if (!target_read(heap->target, block, heap->blocks[index], HEAP_BLOCK_SIZE))
                        return false;
                heap->addresses[index] = block;
        }
        if (!heap->is_used[index])
                heap->used[heap->n_used++] = index;
        heap->is_used[index] = true;
        memcpy(buffer, heap->blocks[index] + offset, size);
        return true;
}

bool v8_read(V8Heap *heap, uint64_t address, void *buffer, size_t size) {
        if (fetch(heap, address, buffer, size))
                return true;

        memset(buffer, 0, size);
        return false;
}

static uint32_t string_length(V8Heap *heap, V8Object string) {
        return v8_int(heap, string.address + V8_STRING_LENGTH);
}

static bool
read_flat(V8Heap *heap, V8Object string, uint64_t characters, uint64_t offset, size_t n, gunichar2 *units) {
        if (!(string.type & STRING_ONE_BYTE))
                return v8_read(heap, characters + offset * sizeof(*units), units, n * sizeof(*units));

        const uint8_t *bytes = (const uint8_t *) units;
        if (!v8_read(heap, characters + offset, units, n))
                return false;
        while (n-- > 0)
                units[n] = bytes[n];
        return true;
}

/* Reads from the one flat piece that holds the unit at offset. Returns how many units, or 0. */
static size_t
read_piece(V8Heap *heap, V8Object string, uint64_t offset, size_t n, gunichar2 *units, unsigned *n_steps) {
        while (++*n_steps <= STRING_PIECES_MAX && v8_is_string(string)) {
                uint64_t first = string.address + STRING_FIRST, second = string.address + STRING_SECOND;
                uint32_t length = string_length(heap, string);

                if (offset >= length)
                        return 0;
                n = MIN(n, length - offset);

                switch (string.type & STRING_SHAPE_MASK) {
                case STRING_SEQUENTIAL:
                        return read_flat(heap, string, first, offset, n, units) ? n : 0;
                case STRING_EXTERNAL:
                        if (string.type & STRING_UNCACHED)
                                return 0;
                        return read_flat(heap, string, v8_word(heap, second), offset, n, units) ? n : 0;
                case STRING_CONS:
                        string = v8_field(heap, first);
                        length = string_length(heap, string);
                        if (offset >= length) {
                                offset -= length;
                                string = v8_field(heap, second);
                        }
                        break;
                case STRING_SLICED:
                        offset += v8_smi(heap, second);
                        string = v8_field(heap, first);
                        break;
                case STRING_THIN:
                        string = v8_field(heap, first);
                        break;
                default:
                        return 0;
                }
        }
        return 0;
}

bool v8_string_read(V8Heap *heap, V8Object string, uint32_t offset, uint32_t n, gunichar2 *units) {
        unsigned n_steps = 0;

        for (size_t done = 0, piece; done < n; done += piece) {
                piece = read_piece(heap, string, offset + done, n - done, units + done, &n_steps);
                if (piece == 0)
                        return false;
        }
        return true;
}

static bool is_surrogate(gunichar unit, gunichar first) {
        return (unit & ~0x3ffU) == first;
}

char *v8_string_text(V8Heap *heap, V8Object string) {
        uint32_t n = v8_is_string(string) ? MIN(string_length(heap, string), TEXT_LENGTH_MAX) : 0;
        gunichar2 units[TEXT_LENGTH_MAX];

        if (!v8_string_read(heap, string, 0, n, units))
                return NULL;

        /* g_utf16_to_utf8() refuses the halves of pairs that JavaScript allows, and stops at a zero. */
        GString *text = g_string_sized_new(n);
        for (uint32_t i = 0; i < n; i++) {
                gunichar character = units[i];

                if (is_surrogate(character, 0xd800) && i + 1 < n && is_surrogate(units[i + 1], 0xdc00))
                        character = 0x10000 + ((character & 0x3ff) << 10) + (units[++i] & 0x3ff);
                g_string_append_unichar(text,
                                        character && g_unichar_validate(character) ? character : 0xfffd);
        }
        return g_string_free(text, false);
}
