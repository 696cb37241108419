/* The parts that JSON replies share. */
#pragma once

#include <json.h>
#include <string.h>

#include "daemon/query/query.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Keys are not copied. json_set() and json_append() take the value, and return it. */
json_object *json_set(json_object *object, const char *key, json_object *value);
json_object *json_append(json_object *array, json_object *value);

/* Leaves the key out if text is NULL. */
void json_set_string(json_object *object, const char *key, const char *text);
void json_set_bool(json_object *object, const char *key, bool value);
void json_set_count(json_object *object, const char *key, uint64_t count);
void json_set_number(json_object *object, const char *key, double number);
void json_set_seconds(json_object *object, const char *key, nsec_t duration);
void json_set_time(json_object *object, const char *key, nsec_t time);
/* Leaves the key out if the identity is not known. */
void json_set_identity(json_object *object, const char *key, Identity id);
/* Takes text that is JSON already, for lists too long to be worth an object an item. */
void json_set_verbatim(json_object *object, const char *key, GString *text);

/* An object's last member can be a list that goes straight into text, so that its items are never all held
 * as objects. These take head and item. */
GString *json_list_begin(json_object *head, const char *key);
void json_list_append(GString *text, json_object *item);
GString *json_list_end(GString *text);

json_object *json_from_strv(char *const *strv);
/* Valid while value is. */
const char *json_text(json_object *value);

void json_set_range(json_object *object, const Extent *extent);
void json_set_amount(json_object *object, const Extent *extent, Amount amount);
/* The range and the total. */
void json_set_extent(json_object *object, const Extent *extent);
void json_set_function(json_object *object, const Frame *frame);

const char *frame_kind_name(FrameKind kind);
/* NULL if the frame has no file. */
const char *frame_file_name(const Frame *frame);

static inline bool extent_is_cpu(const Extent *extent) {
        return strcmp(extent->event, "cpu") == 0;
}

/* What replies count stacks and functions in: samples of cpu, and other events' own unit. */
static inline uint64_t extent_weigh(const Extent *extent, uint64_t samples, uint64_t value) {
        return extent_is_cpu(extent) ? samples : value;
}
