/* Finds fields of V8's objects. It is compiled into the BPF program and into the daemon, so that the daemon
 * can tell whether it is looking at what the sample saw. The includer first defines V8Heap, with a member
 * `layout`, and v8_word(), which gives 0 for what cannot be read. */
#pragma once

#include "daemon/runtimes/v8/capture-abi.h"

#define V8_INLINE static inline __attribute__((always_inline))

/* What is the same in all known versions, or is shifted by the layout. */
enum {
        V8_WORD = 8,
        V8_FRAME_MARKER = -8, /* or a JavaScript frame's context */
        V8_FRAME_FUNCTION = -16,
        V8_MAP_TYPE = 12,
        V8_STRING_HASH = 8,
        V8_STRING_LENGTH = 12,
        V8_STRING_TYPES = 128,
        V8_ARRAY_LENGTH = 8,
        V8_ARRAY_ITEMS = 16,
        V8_FUNCTION_TYPES = 17,
        V8_SHARED_NAME_OR_SCOPE = 16,
        V8_SHARED_SCRIPT = 32,
        V8_SHARED_LITERAL_ID = 52,
        V8_DEBUG_INFO_SCRIPT = 24,
        V8_SCRIPT_SOURCE = 8,
        V8_SCRIPT_NAME = 16,
        V8_SCRIPT_LINE_OFFSET = 24,
        V8_SCRIPT_KIND = 48,
        V8_SCRIPT_KIND_WASM = 3,
        V8_SCRIPT_ID = 64,
        V8_SCOPE_N_LOCALS = 24,
        V8_SCOPE_INLINE_NAMES_MAX = 74,
        V8_INSTRUCTIONS_CODE = 8,
        V8_WRAPPER_SHARED = 8,
        V8_CODE_KIND_MASK = 15,
};

enum {
        V8_SCOPE_KIND_MASK = 15,
        V8_SCOPE_HAS_CLASS_VARIABLE = 1 << 10,
        V8_SCOPE_HAS_NAME = 3 << 12,
        V8_SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

/* The items of optimised code's DeoptimizationData. */
enum {
        V8_DEOPT_N_INLINED = 1,
        V8_DEOPT_LITERALS = 2,
        V8_DEOPT_OPTIMIZATION_ID = 5,
        V8_DEOPT_SHARED = 6,
        V8_DEOPT_INLININGS = 7,
        V8_DEOPT_FIRST_EXIT = 8,
        V8_DEOPT_N_EAGER = 9,
        V8_DEOPT_N_LAZY = 10,
        V8_DEOPT_ENTRIES = 11,
};

V8_INLINE __u32 v8_int(V8Heap *heap, __u64 address) {
        return v8_word(heap, address - address % V8_WORD) >> address % V8_WORD * 8;
}

/* A small integer lies in the upper half of its word. */
V8_INLINE __u32 v8_smi(V8Heap *heap, __u64 address) {
        return v8_int(heap, address + 4);
}

V8_INLINE __u64 v8_item(__u64 array, __u64 index) {
        return array + V8_ARRAY_ITEMS + index * V8_WORD;
}

V8_INLINE __u64 v8_deopt_item(V8Heap *heap, __u64 data, __u64 index) {
        return v8_item(data, index + (index >= V8_DEOPT_LITERALS ? heap->layout.deopt_shift : 0));
}

/* Reading at a bad address is slow, so numbers that merely look tagged are told apart first. */
V8_INLINE int v8_is_pointer(__u64 word) {
        return word % V8_WORD == 1 && word > 1 << 18 && word < 1ULL << 48;
}

typedef struct V8Object {
        __u64 address; /* 0 for none */
        __u32 type;
} V8Object;

V8_INLINE V8Object v8_object(V8Heap *heap, __u64 pointer) {
        if (!v8_is_pointer(pointer))
                return (V8Object) {};

        /* During a collection, the new address of an object takes the place of its map. */
        __u64 address = pointer - 1, map = v8_word(heap, address);
        if (v8_is_pointer(map + 1)) {
                address = map;
                map = v8_word(heap, address);
        }
        if (!v8_is_pointer(map))
                return (V8Object) {};
        return (V8Object) { address, v8_int(heap, map - 1 + V8_MAP_TYPE) & 0xffff };
}

V8_INLINE V8Object v8_field(V8Heap *heap, __u64 address) {
        return v8_object(heap, v8_word(heap, address));
}

V8_INLINE __u64 v8_as(V8Object object, __u32 type) {
        return object.type == type ? object.address : 0;
}

V8_INLINE int v8_is_string(V8Object object) {
        return object.address && object.type < V8_STRING_TYPES;
}

V8_INLINE __u64 v8_script(V8Heap *heap, __u64 shared) {
        V8Object script = v8_field(heap, shared + heap->layout.shared_shift + V8_SHARED_SCRIPT);

        if (v8_as(script, heap->layout.debug_info_type))
                script = v8_field(heap, script.address + V8_DEBUG_INFO_SCRIPT);
        return v8_as(script, heap->layout.script_type);
}

/* Where the optional part of a ScopeInfo has its name, followed by the inferred name. */
V8_INLINE __u64 v8_scope_tail(V8Heap *heap, __u64 scope, __u32 flags) {
        __u64 n_locals = v8_smi(heap, scope + V8_SCOPE_N_LOCALS);
        __u64 n_words = n_locals + (n_locals > V8_SCOPE_INLINE_NAMES_MAX ? 1 : n_locals);

        if ((flags & V8_SCOPE_KIND_MASK) == heap->layout.module_scope)
                n_words += heap->layout.module_scope_padding;
        return scope + heap->layout.scope_locals +
               (n_words + !!(flags & V8_SCOPE_HAS_CLASS_VARIABLE)) * V8_WORD;
}

V8_INLINE V8Object v8_name_or_scope(V8Heap *heap, __u64 shared) {
        return v8_field(heap, shared + heap->layout.shared_shift + V8_SHARED_NAME_OR_SCOPE);
}

/* The name that the function was declared with. */
V8_INLINE V8Object v8_name(V8Heap *heap, __u64 shared) {
        V8Object name = v8_name_or_scope(heap, shared);
        if (!v8_as(name, heap->layout.scope_type))
                return name;

        __u32 flags = v8_int(heap, name.address + heap->layout.scope_flags);
        if (!(flags & V8_SCOPE_HAS_NAME))
                return (V8Object) {};
        return v8_field(heap, v8_scope_tail(heap, name.address, flags));
}

/* Of a SharedFunctionInfo. */
V8_INLINE void v8_identify(V8Heap *heap, __u64 shared, V8Identity *ret) {
        __u64 script = v8_script(heap, shared);

        *ret = (V8Identity) {};
        if (script) {
                V8Object source = v8_field(heap, script + V8_SCRIPT_SOURCE);

                ret->script_id = v8_smi(heap, script + V8_SCRIPT_ID);
                ret->source_length =
                        v8_is_string(source) ? v8_int(heap, source.address + V8_STRING_LENGTH) : 0;
                ret->literal_id = v8_int(heap, shared + heap->layout.shared_shift + V8_SHARED_LITERAL_ID);
        }
        if ((__s32) ret->literal_id > 0)
                return;

        V8Object name = v8_name(heap, shared);
        ret->name_hash = v8_is_string(name) ? v8_int(heap, name.address + V8_STRING_HASH) : 0;
}

/* The Code object whose instructions start at an address. */
V8_INLINE __u64 v8_code_at(V8Heap *heap, __u64 start) {
        __u64 header = start - heap->layout.instructions_header;

        if (v8_as(v8_object(heap, header + 1), heap->layout.instructions_type) != header)
                return 0;
        if (heap->layout.instructions_type == heap->layout.code_type)
                return header;
        return v8_as(v8_field(heap, header + V8_INSTRUCTIONS_CODE), heap->layout.code_type);
}

/* Returns the code's DeoptimizationData, or 0 if it is not optimised. */
V8_INLINE __u64 v8_describe_code(V8Heap *heap, __u64 code, V8Code *ret) {
        const V8Layout *layout = &heap->layout;

        *ret = (V8Code) {
                .start = layout->code_start ? v8_word(heap, code + layout->code_start) :
                                              code + layout->instructions_header,
                .size = v8_int(heap, code + layout->code_size),
        };
        if ((v8_int(heap, code + layout->code_flags) & V8_CODE_KIND_MASK) <= layout->baseline_kind)
                return 0;

        __u64 data = v8_field(heap, code + layout->code_deopt_data).address;
        if (!data || v8_smi(heap, data + V8_ARRAY_LENGTH) < V8_DEOPT_ENTRIES + (__u32) layout->deopt_shift)
                return 0;

        ret->optimization_id = v8_smi(heap, v8_deopt_item(heap, data, V8_DEOPT_OPTIMIZATION_ID)) + 1;
        return data;
}

/* The SharedFunctionInfo that optimised code was made for. */
V8_INLINE __u64 v8_optimized_function(V8Heap *heap, __u64 deopt_data) {
        V8Object shared = v8_field(heap, v8_deopt_item(heap, deopt_data, V8_DEOPT_SHARED));

        if (heap->layout.wraps_shared && shared.address)
                shared = v8_field(heap, shared.address + V8_WRAPPER_SHARED);
        return v8_as(shared, heap->layout.shared_type);
}

V8_INLINE int v8_code_holds(const V8Code *code, __u64 address) {
        return address - code->start < code->size;
}
