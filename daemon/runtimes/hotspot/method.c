#include <stdlib.h>
#include <string.h>

#include "daemon/runtimes/hotspot/capture-abi.h"
#include "daemon/runtimes/hotspot/method.h"

#define NAME_SIZE_MAX 1024
#define LINE_TABLE_SIZE_MAX 4096
#define FRAMES_MAX 512
#define LARGE_LOADER_CLASSES 32
#define HAS_LINE_TABLE 1
#define LINE_ESCAPE 0xff

/* Reads a word that leads to the name. */
static uint64_t follow(Target *target, uint64_t address, Entry *witnessed) {
        uint64_t word;

        if (!target_read(target, address, &word, sizeof(word)))
                return 0;
        if (witnessed)
                entry_add_witness(witnessed, address, &word, sizeof(word));
        return word;
}

/* Modified UTF-8 writes a character beyond 16 bits as two surrogates, of three bytes each. */
static char *text_from_modified_utf8(const uint8_t *bytes, size_t n) {
        g_autoptr(GString) text = g_string_sized_new(n);

        for (const uint8_t *p = bytes; p < bytes + n;)
                if (bytes + n - p >= 6 && p[0] == 0xed && p[1] >> 4 == 0xa && p[3] == 0xed &&
                    p[4] >> 4 == 0xb) {
                        gunichar high = (p[1] & 0xf) << 6 | (p[2] & 0x3f),
                                 low = (p[4] & 0xf) << 6 | (p[5] & 0x3f);

                        g_string_append_unichar(text, 0x10000 + (high << 10) + low);
                        p += 6;
                } else
                        g_string_append_c(text, (char) *p++);
        return g_utf8_make_valid(text->str, (ssize_t) text->len);
}

/* Follows a pointer to a Symbol. */
static char *read_symbol(const Layout *layout, Target *target, uint64_t pointer, Entry *witnessed) {
        uint64_t symbol = follow(target, pointer, witnessed);
        size_t length = layout_fetch(layout, target, symbol, FIELD_SYMBOL_LENGTH);
        size_t length_at = layout->offsets[FIELD_SYMBOL_LENGTH],
               body_at = layout->offsets[FIELD_SYMBOL_BODY];
        uint8_t bytes[STRUCT_SIZE_MAX + NAME_SIZE_MAX];

        /* A count of references comes before the length, and would not do as a witness. */
        length = MIN(length, NAME_SIZE_MAX);
        if (length == 0 || body_at < length_at ||
            !target_read(target, symbol + length_at, bytes, body_at - length_at + length))
                return NULL;
        if (witnessed)
                entry_add_witness(witnessed, symbol + length_at, bytes, body_at - length_at + length);

        /* Modified UTF-8 has no zero bytes. */
        const uint8_t *body = bytes + body_at - length_at;
        return memchr(body, '\0', length) ? NULL : text_from_modified_utf8(body, length);
}

/* A hidden class has its address appended to its name, and 17 also numbers lambdas as it meets them. */
static size_t run_time_suffix_length(const char *class, const char *at) {
        if (strchr("+_/", at[0]) && at[1] == '0' && at[2] == 'x') {
                size_t n_digits = strspn(at + 3, "0123456789abcdef");
                return n_digits >= 8 || at[0] == '+' ? 3 + n_digits : 0;
        }

        size_t before = strlen("$$Lambda");
        if (at[0] == '$' && (size_t) (at - class) >= before && g_str_has_prefix(at - before, "$$Lambda"))
                return g_ascii_isdigit(at[1]) ? 1 + strspn(at + 1, "0123456789") : 0;
        return 0;
}

static char *qualified_name(const char *class, const char *method) {
        GString *name = g_string_new(NULL);

        for (const char *at = class; *at;) {
                size_t skipped = run_time_suffix_length(class, at);

                if (skipped == 0)
                        g_string_append_c(name, *at == '/' ? '.' : *at);
                at += skipped ?: 1;
        }

        char *result = g_strconcat(name->str, ".", method, NULL);
        g_string_free(name, true);
        return result;
}

/* The classes that the JVM spins to link lambdas and method handles. Java's own stack traces hide them. */
static bool is_plumbing(const char *name) {
        return strstr(name, "$$Lambda.") || (g_str_has_prefix(name, "java.lang.invoke.") &&
                                             (strstr(name, ".LambdaForm$") || strstr(name, "$Holder.")));
}

static char *source_path(const char *class, const char *file) {
        const char *slash = strrchr(class, '/');
        g_autofree char *package = g_strndup(class, slash ? slash + 1 - class : 0);

        return g_strconcat(package, file, NULL);
}

static bool read_names(Method *method, const Layout *layout, Target *target, uint64_t pool, uint64_t index) {
        uint64_t slots = pool + layout->sizes[TYPE_POOL];
        uint8_t header[STRUCT_SIZE_MAX];

        if (!target_read(target, pool, header, layout->sizes[TYPE_POOL]))
                return false;

        uint64_t n_slots = layout_get(layout, header, FIELD_POOL_LENGTH);
        uint64_t source_index = layout_get(layout, header, FIELD_POOL_SOURCE);
        if (index == 0 || index >= n_slots || n_slots > UINT16_MAX + 1)
                return false;

        method->holder = follow(target, pool + layout->offsets[FIELD_POOL_HOLDER], &method->entry);
        g_autofree char *class = read_symbol(
                layout, target, method->holder + layout->offsets[FIELD_CLASS_NAME], &method->entry);
        g_autofree char *name =
                read_symbol(layout, target, slots + index * sizeof(uint64_t), &method->entry);
        if (!class || !name)
                return false;

        method->name = qualified_name(class, name);
        method->kind = is_plumbing(method->name) ? FRAME_PLUMBING : FRAME_MANAGED;

        /* What stands for the source of a class that was spun may be the address of its host. */
        g_autofree char *file =
                method->kind == FRAME_MANAGED && source_index > 0 && source_index < n_slots ?
                        read_symbol(layout, target, slots + source_index * sizeof(uint64_t), NULL) :
                        NULL;
        method->source = file ? source_path(class, file) : NULL;
        return true;
}

static int compare_lines(const void *a, const void *b) {
        return CMP(((const Line *) a)->bytecode, ((const Line *) b)->bytecode);
}

/* The table follows the bytecode. A byte holds both steps if they are small. */
static void read_lines(Method *method, const Layout *layout, Target *target, uint64_t end) {
        uint64_t table = method->code + method->code_size;
        size_t size = MIN(end - table, LINE_TABLE_SIZE_MAX);
        uint8_t bytes[LINE_TABLE_SIZE_MAX];
        Line lines[LINE_TABLE_SIZE_MAX];
        size_t n = 0;

        if (!target_read(target, table, bytes, size))
                return;

        NumberStream stream = { bytes, bytes + size, layout->version };
        uint32_t bytecode = 0, number = 0;

        for (uint8_t steps; (steps = number_stream_byte(&stream)) != 0;) {
                bytecode += steps == LINE_ESCAPE ? number_stream_signed(&stream) : steps >> 3u;
                number += steps == LINE_ESCAPE ? number_stream_signed(&stream) : steps & 7u;
                lines[n++] = (Line){ bytecode, number };
        }

        if (!stream.overrun) {
                qsort(lines, n, sizeof(Line), compare_lines);
                method->lines = g_memdup2(lines, n * sizeof(Line));
                method->n_lines = n;
        }
}

Method *method_read(const Layout *layout, Target *target, uint64_t address) {
        g_autoptr(Method) method = g_new(Method, 1);
        uint8_t header[STRUCT_SIZE_MAX];

        *method = (Method){ .entry.witnesses = method->witnesses, .address = address, .n_refs = 1 };

        uint64_t constant = follow(target, address + layout->offsets[FIELD_METHOD_CONST], &method->entry);
        if (constant == 0 || !target_read(target, constant, header, layout->sizes[TYPE_CONST]))
                return NULL;

        size_t pool_at = layout->offsets[FIELD_CONST_POOL], name_at = layout->offsets[FIELD_CONST_NAME];
        entry_add_witness(&method->entry, constant + pool_at, header + pool_at, sizeof(uint64_t));
        entry_add_witness(&method->entry, constant + name_at, header + name_at, sizeof(uint16_t));

        uint64_t size = layout_get(layout, header, FIELD_CONST_WORDS) * sizeof(uint64_t);
        uint64_t pool = layout_get(layout, header, FIELD_CONST_POOL);
        uint16_t name = layout_get(layout, header, FIELD_CONST_NAME);
        method->code = constant + layout->sizes[TYPE_CONST];
        method->code_size = layout_get(layout, header, FIELD_CONST_CODE_SIZE);
        method->id = method_id(address, constant, pool, name);
        if (size < (size_t) layout->sizes[TYPE_CONST] + method->code_size ||
            !read_names(method, layout, target, pool, name))
                return NULL;

        if (layout_get(layout, header, FIELD_CONST_FLAGS) & HAS_LINE_TABLE)
                read_lines(method, layout, target, constant + size);

        entry_account(&method->entry, sizeof(Method));
        entry_account(&method->entry, strlen(method->name));
        entry_account(&method->entry, strlen(method->source ?: ""));
        entry_account(&method->entry, method->n_lines * sizeof(Line));
        return g_steal_pointer(&method);
}

Method *method_ref(Method *method) {
        method->n_refs++;
        return method;
}

void method_unref(Method *method) {
        if (--method->n_refs > 0)
                return;

        for (MethodFrame *frame = method->frames, *next; frame; frame = next) {
                next = frame->next;
                g_free(frame);
        }
        g_free(method->name);
        g_free(method->source);
        g_free(method->lines);
        g_free(method);
}

bool method_has_large_loader(const Method *method, const Layout *layout, Target *target) {
        uint64_t loader = layout_fetch(layout, target, method->holder, FIELD_CLASS_LOADER);
        uint64_t class = layout_fetch(layout, target, loader, FIELD_LOADER_CLASSES);

        for (unsigned n = 1; n < LARGE_LOADER_CLASSES && class != 0; n++)
                class = layout_fetch(layout, target, class, FIELD_CLASS_NEXT);
        return class != 0;
}

static uint32_t line_of(const Method *method, uint32_t bytecode) {
        size_t n = PARTITION_POINT(i, method->n_lines, method->lines[i].bytecode <= bytecode);

        return n > 0 && bytecode < method->code_size ? method->lines[n - 1].number : 0;
}

const MethodFrame *method_frame(Method *method, uint32_t bytecode, bool inlined) {
        uint32_t line = line_of(method, bytecode), n_frames = 0;

        for (MethodFrame *frame = method->frames; frame; frame = frame->next, n_frames++)
                if (frame->frame.line == line && frame->frame.inlined == inlined)
                        return frame;
        if (n_frames >= FRAMES_MAX && line != 0)
                return method_frame(method, BYTECODE_UNKNOWN, inlined);

        MethodFrame *frame = g_new(MethodFrame, 1);
        *frame = (MethodFrame){
                .frame = { .name = method->name,
                           .file = JAVA_FILE,
                           .source = method->source,
                           .line = line,
                           .kind = method->kind,
                           .named = true,
                           .inlined = inlined },
                .method = method,
                .next = method->frames,
        };
        frame_seal(&frame->frame);
        method->frames = frame;
        entry_account(&method->entry, sizeof(MethodFrame));
        return frame;
}
