#include <inttypes.h>
#include <string.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/symtab.h"
#include "daemon/worker/find.h"

#define MATCHES_MAX 8

static void function_clear(void *function) {
        g_free((char *) ((Function *) function)->name);
}

static void add_match(GArray *matches, Function function) {
        if (matches->len > 0 && g_array_index(matches, Function, 0).is_second != function.is_second) {
                if (function.is_second)
                        return;
                g_array_set_size(matches, 0);
        }

        FOREACH_ARRAY (match, (const Function *) matches->data, matches->len)
                if (match->address == function.address)
                        return;
        if (matches->len < MATCHES_MAX) {
                function.name = g_strdup(function.name);
                g_array_append_val(matches, function);
        }
}

void function_search_offer(FunctionSearch *search, const GArray *segments, Function function) {
        const char *wanted = search->near.wanted;

        /* A cold part is jumped to, so its start is no call and has no return address. */
        if (!function.name[0] || strstr(function.name, ".cold"))
                return;

        g_autofree char *shown = symbol_display_name(function.name);
        if (!g_str_equal(function.name, wanted) && !g_str_equal(shown, wanted)) {
                near_names_offer(&search->near, shown);
                return;
        }

        FOREACH_ARRAY (segment, (const Segment *) segments->data, segments->len)
                if (function.address - segment->address < segment->size) {
                        function.address += segment->offset - segment->address;
                        add_match(search->matches, function);
                        return;
                }
}

/* A breakpoint anywhere else might land in the middle of an instruction. */
static bool is_function_start(Source *source, uint64_t offset) {
        Answer answer = { .span = { .end = UINT64_MAX, .function = offset + 1 } };

        source->type->look_up(source, offset + 1, &answer);
        FOREACH_ARRAY (frame, answer.frames, answer.span.n_frames) {
                g_free(frame->name);
                g_free(frame->source);
        }
        return answer.span.function == offset;
}

static char *describe_matches(const GArray *matches) {
        GString *text = g_string_new(NULL);

        FOREACH_ARRAY (match, (const Function *) matches->data, matches->len)
                g_string_append_printf(text, "%s%s at 0x%" PRIx64, text->len > 0 ? ", " : "", match->name,
                                       match->address);
        return g_string_free(text, false);
}

void function_find(Source *source, const char *name, FindReply *reply) {
        g_autoptr(GArray) matches = g_array_new(false, false, sizeof(Function));
        FunctionSearch search = { { name }, matches };
        guint64 offset;

        g_array_set_clear_func(matches, function_clear);
        source->type->offer_functions(source, &search);

        g_autofree char *near = near_names_finish(&search.near), *rivals = describe_matches(matches);
        const Function *match = (const Function *) matches->data;

        *reply = (FindReply){ .has_go = search.has_go };
        if (g_str_has_prefix(name, "0x") &&
            g_ascii_string_to_unsigned(name + 2, 16, 0, INT64_MAX, &offset, NULL)) {
                reply->header.error = is_function_start(source, offset) ? 0 : -EFAULT;
                reply->offset = offset;
        } else if (matches->len != 1) {
                reply->header.error = matches->len > 0 ? -ENOTUNIQ : -ENOENT;
                g_strlcpy(reply->names, matches->len > 0 ? rivals : near, sizeof(reply->names));
        } else {
                reply->header.error = match->is_indirect ? -EREMOTE : 0;
                reply->offset = match->address;
                g_strlcpy(reply->names, near, sizeof(reply->names));
        }
}
