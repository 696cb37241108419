#include <string.h>

#include "daemon/runtimes/v8/inlining.h"

#define CALLS_MAX 1024
#define STRETCHES_MAX 16384
#define POSITION_TABLE_SIZE_MAX (512 * KIB)

/* An InliningPosition is the SourcePosition of a call, then the callee's index among the literals. */
#define INLINING_SIZE 16
#define INLINING_LITERAL 8
#define WEAK_BIT UINT64_C(2)

#define DEOPT_EXIT_SIZE 4
#define DEOPT_ENTRY_ITEMS 3
#define DEOPT_ENTRY_PC 2

/* Slow paths that have no positions follow the last one, which says nothing about them. */
#define LAST_POSITION_SIZE 32

void v8_inlining_clear(V8Inlining *inlining) {
        g_clear_pointer(&inlining->calls, g_array_unref);
        g_clear_pointer(&inlining->stretches, g_array_unref);
}

int32_t v8_stretches_find(const V8Stretch *stretches, size_t n, uint32_t offset) {
        size_t n_before = PARTITION_POINT(i, n, stretches[i].offset <= offset);

        return n_before > 0 ? stretches[n_before - 1].call : V8_NOT_INLINED;
}

static int32_t call_of_position(uint64_t position) {
        return (int32_t) (position >> 31 & 0xffff) - 1;
}

static bool read_calls(V8Heap *heap, uint64_t data, GArray *calls) {
        uint64_t table = v8_field(heap, v8_deopt_item(heap, data, V8_DEOPT_INLININGS)).address;
        uint64_t literals = v8_field(heap, v8_deopt_item(heap, data, V8_DEOPT_LITERALS)).address;
        uint32_t n_functions = v8_smi(heap, v8_deopt_item(heap, data, V8_DEOPT_N_INLINED));
        uint32_t n = v8_smi(heap, table + V8_ARRAY_LENGTH) / INLINING_SIZE;

        if (!table || !literals || n > CALLS_MAX)
                return false;

        for (uint64_t i = 0; i < n; i++) {
                uint64_t entry = table + V8_ARRAY_ITEMS + i * INLINING_SIZE;
                int32_t literal = (int32_t) v8_int(heap, entry + INLINING_LITERAL);
                V8Call call = { .caller = call_of_position(v8_word(heap, entry)) };

                /* A function that is inlined into itself is no literal. */
                if (literal == V8_NOT_INLINED)
                        call.shared = v8_optimized_function(heap, data);
                else if ((uint32_t) literal < n_functions)
                        call.shared =
                                v8_as(v8_object(heap, v8_word(heap, v8_item(literals, literal)) & ~WEAK_BIT),
                                      heap->layout.shared_type);
                if (!call.shared || call.caller >= (int32_t) i)
                        return false;
                g_array_append_val(calls, call);
        }
        return true;
}

static bool add_stretch(V8Inlining *inlining, uint64_t offset, int32_t call) {
        GArray *stretches = inlining->stretches;
        V8Stretch last = stretches->len > 0 ? g_array_index(stretches, V8Stretch, stretches->len - 1) :
                                              (V8Stretch){ 0, V8_NOT_INLINED };

        if (offset < last.offset || offset > UINT32_MAX || call >= (int32_t) inlining->calls->len ||
            stretches->len == STRETCHES_MAX)
                return false;

        if (call != last.call)
                g_array_append_vals(stretches, &(V8Stretch){ offset, call }, 1);
        return true;
}

/* Seven bits a byte. */
static bool take_number(const uint8_t **next, const uint8_t *end, uint64_t *ret) {
        uint64_t number = 0;

        for (unsigned shift = 0; *next < end && shift < 64; shift += 7) {
                uint8_t byte = *(*next)++;

                number |= (uint64_t) (byte & 0x7f) << shift;
                if (byte < 0x80) {
                        *ret = number;
                        return true;
                }
        }
        return false;
}

/* The table is pairs of differences: of the offset, and of the position. The lowest bit of the second is its
 * sign, and those of the first say whether a statement starts there. */
static bool read_positions(V8Heap *heap, uint64_t code, uint32_t body_size, V8Inlining *inlining) {
        uint64_t table = v8_field(heap, code + heap->layout.code_positions).address;
        uint32_t size = v8_smi(heap, table + V8_ARRAY_LENGTH);

        if (!table || size > POSITION_TABLE_SIZE_MAX)
                return false;

        g_autofree uint8_t *bytes = g_malloc(size + 1);
        if (!v8_read(heap, table + V8_ARRAY_ITEMS, bytes, size))
                return false;

        uint64_t offset = 0, position = 0;
        for (const uint8_t *next = bytes; next < bytes + size;) {
                uint64_t step, change;

                if (!take_number(&next, bytes + size, &step) || !take_number(&next, bytes + size, &change))
                        return false;
                offset += step >> heap->layout.position_flag_bits;
                position += change >> 1 ^ -(change & 1);

                /* The lowest bit marks a position in V8's own source. */
                if (offset < body_size && !(position & 1) &&
                    !add_stretch(inlining, offset, call_of_position(position)))
                        return false;
        }
        return add_stretch(inlining, MIN(offset + LAST_POSITION_SIZE, body_size), V8_NOT_INLINED);
}

/* When code is given up while it waits for a call, the return address is bent to an exit after its body.
 * That frame is still where the call was made. */
static bool read_lazy_exits(V8Heap *heap, uint64_t data, uint32_t body_size, V8Inlining *inlining) {
        uint64_t first = v8_smi(heap, v8_deopt_item(heap, data, V8_DEOPT_N_EAGER));
        uint64_t n = v8_smi(heap, v8_deopt_item(heap, data, V8_DEOPT_N_LAZY));

        if (n > STRETCHES_MAX)
                return false;

        for (uint64_t i = first; i < first + n; i++) {
                uint64_t entry = V8_DEOPT_ENTRIES + i * DEOPT_ENTRY_ITEMS;
                uint32_t caller = v8_smi(heap, v8_deopt_item(heap, data, entry + DEOPT_ENTRY_PC)) - 1;
                int32_t call = caller < body_size - 1 ?
                                       v8_stretches_find((const V8Stretch *) inlining->stretches->data,
                                                         inlining->stretches->len, caller) :
                                       V8_NOT_INLINED;

                /* Like any return address, it is looked up a byte earlier. */
                if (!add_stretch(inlining, MAX(body_size + i * DEOPT_EXIT_SIZE - 1, body_size), call))
                        return false;
        }
        return true;
}

/* Leaves the calls' identities empty. */
static bool read_once(V8Heap *heap, const V8Sighting *sighting, V8Inlining *inlining) {
        V8Identity identity;
        V8Code found;

        inlining->calls = g_array_new(false, false, sizeof(V8Call));
        inlining->stretches = g_array_new(false, false, sizeof(V8Stretch));

        uint64_t code = v8_code_at(heap, sighting->code.start);
        uint64_t data = code ? v8_describe_code(heap, code, &found) : 0;
        if (!data || memcmp(&found, &sighting->code, sizeof(found)) != 0)
                return false;

        v8_identify(heap, v8_optimized_function(heap, data), &identity);
        if (memcmp(&identity, &sighting->identity, sizeof(identity)) != 0 ||
            !read_calls(heap, data, inlining->calls))
                return false;

        uint32_t body_size =
                MIN(v8_smi(heap, v8_deopt_item(heap, data, V8_DEOPT_FIRST_EXIT)) ?: found.size, found.size);
        return inlining->calls->len == 0 || (read_positions(heap, code, body_size, inlining) &&
                                             read_lazy_exits(heap, data, body_size, inlining));
}

static bool are_equal(GArray *a, GArray *b) {
        return a->len == b->len &&
               (a->len == 0 || memcmp(a->data, b->data, (size_t) a->len * g_array_get_element_size(a)) == 0);
}

bool v8_inlining_read(V8Heap *heap, const V8Sighting *sighting, V8Inlining *ret) {
        _cleanup_(v8_inlining_clear) V8Inlining first = {}, second = {};

        /* Twice, since the tables can move while they are read. The functions stayed where they were in
         * between, if the tables still point there. */
        v8_heap_begin(heap);
        if (!read_once(heap, sighting, &first))
                return false;
        v8_heap_end(heap);

        size_t n_calls = first.calls->len;
        g_autofree V8Identity *identities = g_new(V8Identity, n_calls);
        for (size_t i = 0; i < n_calls; i++)
                v8_identify(heap, g_array_index(first.calls, V8Call, i).shared, &identities[i]);

        v8_heap_refresh(heap);
        if (!read_once(heap, sighting, &second) || !are_equal(first.calls, second.calls) ||
            !are_equal(first.stretches, second.stretches))
                return false;

        for (size_t i = 0; i < n_calls; i++)
                g_array_index(first.calls, V8Call, i).identity = identities[i];
        *ret = first;
        first = (V8Inlining){};
        return true;
}
