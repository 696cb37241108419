/* A heap of V8, out of which a function and its optimised code are read. */

#include "daemon/runtimes/v8/function.h"
#include "daemon/runtimes/v8/inlining.h"
#include "tests/fuzz/memory.h"

/* The input lies here. It starts with a SharedFunctionInfo. */
#define BASE (UINT64_C(1) << 20)
#define CODE_START (BASE + 128)

static const V8Layout layout = {
        .shared_type = 200,
        .script_type = 201,
        .scope_type = 202,
        .debug_info_type = 203,
        .code_type = 204,
        .instructions_type = 204,
        .instructions_header = 64,
        .code_deopt_data = 16,
        .code_positions = 24,
        .code_size = 40,
        .code_flags = 48,
        .baseline_kind = 11,
        .position_flag_bits = 1,
        .scope_flags = 12,
        .scope_locals = 32,
        .function_scope = 2,
        .module_scope = 3,
        .module_scope_padding = 1,
};

static void read_function(V8Heap *heap, V8Lines *lines, uint64_t shared, const V8Identity *identity) {
        _cleanup_(v8_function_clear) V8Function function = {};

        if (v8_function_read(heap, lines, 1, shared, identity, &function))
                g_assert(*function.name && g_utf8_validate(function.name, -1, NULL) &&
                         g_utf8_validate(function.script ?: "", -1, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autofree uint8_t *bytes = memory_fill(BASE, &(Input){ data, size }, size + HEAP_BLOCK_SIZE);
        Target target = {};
        V8Heap heap;
        V8Sighting sighting = { .shared = BASE };
        g_autoptr(V8Lines) lines = v8_lines_new();
        _cleanup_(v8_inlining_clear) V8Inlining inlining = {};

        v8_heap_open(&heap, &layout, &target);
        v8_identify(&heap, sighting.shared, &sighting.identity);
        read_function(&heap, lines, sighting.shared, &sighting.identity);

        v8_describe_code(&heap, v8_code_at(&heap, CODE_START), &sighting.code);
        if (!v8_inlining_read(&heap, &sighting, &inlining))
                return 0;

        /* Every chain of calls must stay in the table, and end. */
        const V8Call *calls = (const V8Call *) inlining.calls->data;
        FOREACH_ARRAY (stretch, (const V8Stretch *) inlining.stretches->data, inlining.stretches->len)
                g_assert(stretch->call >= V8_NOT_INLINED && stretch->call < (int32_t) inlining.calls->len);
        FOREACH_ARRAY (call, calls, inlining.calls->len)
                g_assert(call->caller >= V8_NOT_INLINED && call->caller < call - calls);
        if (inlining.calls->len > 0)
                read_function(&heap, lines, calls->shared, &calls->identity);
        return 0;
}
