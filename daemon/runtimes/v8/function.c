#include <string.h>

#include "daemon/runtimes/v8/function.h"
#include "daemon/sample/sample.h"

#define FILE_SCHEME "file://"

void v8_function_clear(V8Function *function) {
        g_clear_pointer(&function->name, g_free);
        g_clear_pointer(&function->script, g_free);
}

/* Returns where the function starts in its script. One with no name gets the name that V8 has inferred, as
 * from `a.b = function () {}`. */
static uint32_t read_scope(V8Heap *heap, uint64_t scope, V8Object *name) {
        uint32_t flags = v8_int(heap, scope + heap->layout.scope_flags);
        uint64_t next = v8_scope_tail(heap, scope, flags);

        if (flags & V8_SCOPE_HAS_NAME)
                next += 2UL * V8_WORD;
        if (flags & V8_SCOPE_HAS_INFERRED_NAME) {
                if (!v8_is_string(*name) || v8_int(heap, name->address + V8_STRING_LENGTH) == 0)
                        *name = v8_field(heap, next);
                next += V8_WORD;
        }
        if (heap->layout.scope_position)
                next = scope + heap->layout.scope_position;
        return (flags & V8_SCOPE_KIND_MASK) == heap->layout.function_scope ? v8_smi(heap, next) : 0;
}

static bool read_once(V8Heap *heap,
                      V8Lines *lines,
                      uint64_t isolate,
                      uint64_t address,
                      const V8Identity *wanted,
                      V8Function *function) {
        V8Identity found;

        uint64_t shared = v8_as(v8_object(heap, address + 1), heap->layout.shared_type);
        if (!shared)
                return false;
        v8_identify(heap, shared, &found);
        if (memcmp(&found, wanted, sizeof(found)) != 0)
                return false;

        V8Object name = v8_name(heap, shared);
        uint64_t scope = v8_as(v8_name_or_scope(heap, shared), heap->layout.scope_type);
        uint64_t script = v8_script(heap, shared);

        if (script && scope) {
                uint64_t key = key_of_bytes(wanted, offsetof(V8Identity, literal_id), isolate);

                function->line = v8_lines_find(lines, heap, key, script, read_scope(heap, scope, &name));
        }
        if (script)
                function->script = v8_string_text(heap, v8_field(heap, script + V8_SCRIPT_NAME));
        function->name = v8_string_text(heap, name);
        if (!function->name || (script && !function->script))
                return false;

        function->is_machinery =
                script ? v8_smi(heap, script + V8_SCRIPT_KIND) == V8_SCRIPT_KIND_WASM : !*function->name;
        return true;
}

static void tidy(V8Function *function) {
        if (function->script && !*function->script) {
                g_free(function->script);
                function->script = g_strdup("[eval]");
        } else if (function->script && g_str_has_prefix(function->script, FILE_SCHEME))
                memmove(function->script, function->script + strlen(FILE_SCHEME),
                        strlen(function->script) - strlen(FILE_SCHEME) + 1);

        /* Queries tell functions apart by name, and most callbacks have none. */
        if (!*function->name) {
                g_autofree char *base = g_path_get_basename(function->script ?: "");

                g_free(function->name);
                function->name = function->line ?
                                         g_strdup_printf("(anonymous %s:%u)", base, function->line) :
                                         g_strdup("(anonymous)");
        }
}

bool v8_function_read(V8Heap *heap,
                      V8Lines *lines,
                      uint64_t isolate,
                      uint64_t shared,
                      const V8Identity *identity,
                      V8Function *ret) {
        _cleanup_(v8_function_clear) V8Function first = {}, second = {};

        /* Twice, since a string can move between the reading of its address and of its characters. */
        v8_heap_begin(heap);
        if (!read_once(heap, lines, isolate, shared, identity, &first))
                return false;
        v8_heap_end(heap);
        v8_heap_refresh(heap);
        if (!read_once(heap, lines, isolate, shared, identity, &second) || first.line != second.line ||
            strcmp(first.name, second.name) != 0 || g_strcmp0(first.script, second.script) != 0)
                return false;

        tidy(&first);
        *ret = first;
        first = (V8Function){};
        return true;
}
