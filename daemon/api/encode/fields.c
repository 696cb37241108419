#include <time.h>

#include "daemon/api/encode/fields.h"
#include "daemon/api/encode/number.h"

json_object *json_set(json_object *object, const char *key, json_object *value) {
        json_object_object_add_ex(object, key, value, JSON_C_OBJECT_ADD_CONSTANT_KEY);
        return value;
}

json_object *json_append(json_object *array, json_object *value) {
        json_object_array_add(array, value);
        return value;
}

void json_set_string(json_object *object, const char *key, const char *text) {
        if (text)
                json_set(object, key, json_object_new_string(text));
}

void json_set_bool(json_object *object, const char *key, bool value) {
        json_set(object, key, json_object_new_boolean(value));
}

void json_set_count(json_object *object, const char *key, uint64_t count) {
        json_set(object, key, json_object_new_uint64(count));
}

static void text_free(json_object *value, void *text) {
        g_free(text);
}

void json_set_verbatim(json_object *object, const char *key, GString *text) {
        json_object_set_serializer(json_set(object, key, json_object_new_boolean(true)),
                                   json_object_userdata_to_json_string, g_string_free(text, false),
                                   text_free);
}

void json_set_number(json_object *object, const char *key, double number) {
        GString *text = g_string_new(NULL);

        string_append_decimal(text, isfinite(number) ? number : 0);
        json_set_verbatim(object, key, text);
}

void json_set_seconds(json_object *object, const char *key, nsec_t duration) {
        json_set_number(object, key, (double) duration / NSEC_PER_SEC);
}

void json_set_time(json_object *object, const char *key, nsec_t time) {
        g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(time / NSEC_PER_SEC);
        g_autoptr(GDateTime) instant = g_date_time_add(second, time % NSEC_PER_SEC / NSEC_PER_USEC);
        g_autofree char *text = g_date_time_format_iso8601(instant);

        json_set_string(object, key, text);
}

void json_set_identity(json_object *object, const char *key, Identity id) {
        if (id.inode == 0)
                return;

        json_object *value = json_object_new_object();
        json_set_count(value, "dev", id.dev);
        json_set_count(value, "inode", id.inode);
        json_object_object_add(object, key, value);
}

json_object *json_from_strv(char *const *strv) {
        json_object *array = json_object_new_array();

        STRV_FOREACH (text, strv)
                json_append(array, json_object_new_string(*text));
        return array;
}

const char *json_text(json_object *value) {
        return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

GString *json_list_begin(json_object *head, const char *key) {
        GString *text = g_string_new(json_text(head));

        json_object_put(head);
        g_string_append_printf(g_string_truncate(text, text->len - 1), ",\"%s\":[", key);
        return text;
}

void json_list_append(GString *text, json_object *item) {
        g_string_append(g_string_append(text, json_text(item)), ",");
        json_object_put(item);
}

GString *json_list_end(GString *text) {
        return g_string_append(g_string_truncate(text, text->len - (text->str[text->len - 1] == ',')),
                               "]}\n");
}

void json_set_range(json_object *object, const Extent *extent) {
        json_set_time(object, "from", extent->from);
        json_set_time(object, "until", extent->until);
        json_set_seconds(object, "covered_seconds", extent->covered);
        json_set_seconds(object, "resolution_seconds", extent->resolution);
        json_set_string(object, "notice", extent->notice);
}

void json_set_amount(json_object *object, const Extent *extent, Amount amount) {
        json_set_count(object, "samples", amount.samples);
        json_set_count(object, "kernel_samples", amount.kernel_samples);
        if (extent_is_cpu(extent)) {
                json_set_seconds(object, "cpu_seconds", amount.value);
                json_set_number(object, "cores", (double) amount.value / extent->covered);
        } else {
                json_set_count(object, "value", amount.value);
                json_set_string(object, "unit", extent->unit);
        }
}

void json_set_extent(json_object *object, const Extent *extent) {
        json_set_string(object, "event", extent->event);
        json_set_range(object, extent);
        json_set_amount(object, extent, extent->total);
        json_set_count(object, "lost", extent->lost);
        if (extent->unattributed > 0)
                json_set_count(object, "unattributed", extent->unattributed);
}

const char *frame_kind_name(FrameKind kind) {
        static const char *const names[] = {
                [FRAME_NATIVE] = "native",
                [FRAME_KERNEL] = "kernel",
                [FRAME_MANAGED] = "managed",
                [FRAME_PLUMBING] = "plumbing",
        };

        return names[kind];
}

const char *frame_file_name(const Frame *frame) {
        return frame->file ? basename(frame->file) : NULL;
}

void json_set_function(json_object *object, const Frame *frame) {
        json_set_string(object, "name", frame->name);
        json_set_string(object, "file", frame_file_name(frame));
        json_set_string(object, "kind", frame_kind_name(frame->kind));
        json_set_string(object, "source", frame->source);
        if (frame->line > 0)
                json_set_count(object, "line", frame->line);
}
