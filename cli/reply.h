/* Reading perfd's replies. A member that is absent or of another type reads as nothing, never as a crash. */
#pragma once

#include <json.h>

#include "common/macro.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

#define JSON_FOREACH(item, array)                                                                           \
        for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0)                        \
                for (json_object * item; (item = json_item((array), item##_index)); item##_index++)

#define JSON_FOREACH_MEMBER(member, object)                                                                 \
        for (struct lh_entry *member = json_first_member(object); member; member = lh_entry_next(member))

static inline json_object *json_get(json_object *object, const char *key) {
        return json_object_object_get(object, key);
}

static inline size_t json_length(json_object *array) {
        return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static inline json_object *json_item(json_object *array, size_t index) {
        return index < json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

static inline struct lh_entry *json_first_member(json_object *object) {
        return json_object_is_type(object, json_type_object) ?
                       lh_table_head(json_object_get_object(object)) :
                       NULL;
}

static inline const char *json_string(json_object *object, const char *key) {
        return json_object_get_string(json_get(object, key));
}

static inline double json_number(json_object *object, const char *key) {
        return json_object_get_double(json_get(object, key));
}

static inline bool json_flag(json_object *object, const char *key) {
        return json_object_get_boolean(json_get(object, key));
}

/* Writes JSON text with the same meaning, but with an escape for every character that could drive a
 * terminal. JSON itself asks that only of the C0 controls. */
void json_write_printable(const char *text, FILE *file);
