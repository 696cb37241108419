#include "daemon/api/pyroscope/protojson.h"
#include "daemon/api/encode/number.h"

#define MEMBER(Type, message, offset) ((Type *) ((char *) (message) + (offset)))
#define JSON_NAME_MAX 64

static const char *field_json_name(const ProtobufCFieldDescriptor *field,
                                   char buffer[static JSON_NAME_MAX]) {
        size_t n = 0;

        for (const char *c = field->name; *c && n < JSON_NAME_MAX - 1; c++)
                buffer[n++] = *c == '_' ? g_ascii_toupper(*++c) : *c;
        buffer[n] = '\0';
        return buffer;
}

/* Of a list's item. Lists hold only 64-bit numbers, strings and messages. */
static size_t field_size(const ProtobufCFieldDescriptor *field) {
        return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE ?
                       sizeof(void *) :
                       sizeof(int64_t);
}

/* A number may come as a string, and a 64-bit one usually does. */
static bool number_from_json(json_object *value, double *ret) {
        const char *text = json_object_get_string(value);
        char *end;

        *ret = g_ascii_strtod(text, &end);
        return *text && !*end && fabs(*ret) < 0x1p63;
}

static int
value_from_json(const ProtobufCFieldDescriptor *field, json_object *value, void *member, Error *error) {
        const ProtobufCEnumValue *named;
        double number = 0;

        if (!value)
                return error_set(error, EINVAL, "%s must not hold null", field->name);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                return message_from_json(field->descriptor, value, member, error);

        bool is_number = number_from_json(value, &number);
        if (field->type == PROTOBUF_C_TYPE_STRING && json_object_is_type(value, json_type_string))
                *(char **) member = g_strdup(json_object_get_string(value));
        else if (field->type == PROTOBUF_C_TYPE_DOUBLE && is_number)
                *(double *) member = number;
        else if (field->type == PROTOBUF_C_TYPE_INT64 && is_number && number == trunc(number))
                *(int64_t *) member = number;
        else if (field->type == PROTOBUF_C_TYPE_ENUM && is_number && fabs(number) <= INT_MAX)
                *(int *) member = number;
        else if (field->type == PROTOBUF_C_TYPE_ENUM &&
                 (named = protobuf_c_enum_descriptor_get_value_by_name(field->descriptor,
                                                                       json_object_get_string(value))))
                *(int *) member = named->value;
        else
                return error_set(error, EINVAL, "%s cannot be %s", field->name, json_text(value));
        return 0;
}

static int field_from_json(const ProtobufCFieldDescriptor *field,
                           json_object *value,
                           ProtobufCMessage *message,
                           Error *error) {
        if (field->label != PROTOBUF_C_LABEL_REPEATED)
                return value_from_json(field, value, MEMBER(void, message, field->offset), error);
        if (!json_object_is_type(value, json_type_array))
                return error_set(error, EINVAL, "%s must be a list", field->name);

        size_t *n = MEMBER(size_t, message, field->quantifier_offset),
               length = json_object_array_length(value);
        char *items = *MEMBER(char *, message, field->offset) = g_malloc0_n(length, field_size(field));
        for (; *n < length; ++*n) {
                int r = value_from_json(field, json_object_array_get_idx(value, *n),
                                        items + *n * field_size(field), error);
                if (r < 0)
                        return r;
        }
        return 0;
}

int message_from_json(const ProtobufCMessageDescriptor *type,
                      json_object *object,
                      ProtobufCMessage **ret,
                      Error *error) {
        if (!json_object_is_type(object, json_type_object))
                return error_set(error, EINVAL, "a message must be a JSON object, not %s",
                                 json_text(object));

        g_autoptr(ProtobufCMessage) message = g_malloc(type->sizeof_message);
        protobuf_c_message_init(type, message);

        FOREACH_ARRAY (field, type->fields, type->n_fields) {
                char name[JSON_NAME_MAX];
                json_object *value = json_object_object_get(object, field_json_name(field, name)) ?:
                                             json_object_object_get(object, field->name);

                int r = value ? field_from_json(field, value, message, error) : 0;
                if (r < 0)
                        return r;
        }

        *ret = g_steal_pointer(&message);
        return 0;
}

static void message_write(GString *text, const ProtobufCMessage *message);

static void value_write(GString *text, const ProtobufCFieldDescriptor *field, const void *member) {
        g_autoptr(json_object) string = NULL;

        switch (field->type) {
        case PROTOBUF_C_TYPE_MESSAGE:
                message_write(text, *(ProtobufCMessage *const *) member);
                break;
        case PROTOBUF_C_TYPE_STRING:
                string = json_object_new_string(*(char *const *) member);
                g_string_append(text, json_text(string));
                break;
        case PROTOBUF_C_TYPE_BOOL:
                g_string_append(text, *(const protobuf_c_boolean *) member ? "true" : "false");
                break;
        case PROTOBUF_C_TYPE_DOUBLE:
                string_append_decimal(text, *(const double *) member);
                break;
        case PROTOBUF_C_TYPE_INT64: /* never negative in a reply */
        case PROTOBUF_C_TYPE_UINT64:
                string_append_unsigned(text, "\"", *(const uint64_t *) member);
                string_append(text, "\"", 1);
                break;
        default:
                g_assert_not_reached();
        }
}

static void
field_write(GString *text, const ProtobufCFieldDescriptor *field, const ProtobufCMessage *message) {
        char name[JSON_NAME_MAX];

        g_string_append(g_string_append(g_string_append_c(text, '"'), field_json_name(field, name)), "\":");
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
                value_write(text, field, MEMBER(void, message, field->offset));
                return;
        }

        g_string_append_c(text, '[');
        for (size_t i = 0; i < *MEMBER(size_t, message, field->quantifier_offset); i++) {
                string_append(text, ",", i > 0);
                value_write(text, field, *MEMBER(char *, message, field->offset) + i * field_size(field));
        }
        g_string_append_c(text, ']');
}

/* An absent message, or a 64-bit 0: a strict client refuses a diff's fields in a plain flame graph. */
static bool field_is_unset(const ProtobufCFieldDescriptor *field, const ProtobufCMessage *message) {
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
                return false;
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                return !*MEMBER(void *, message, field->offset);
        return field->type == PROTOBUF_C_TYPE_INT64 && *MEMBER(int64_t, message, field->offset) == 0;
}

static void message_write(GString *text, const ProtobufCMessage *message) {
        size_t n_written = 0;

        g_string_append_c(text, '{');
        FOREACH_ARRAY (field, message->descriptor->fields, message->descriptor->n_fields)
                if (!field_is_unset(field, message)) {
                        string_append(text, ",", n_written++ > 0);
                        field_write(text, field, message);
                }
        g_string_append_c(text, '}');
}

GString *message_to_json(const ProtobufCMessage *message) {
        GString *text = g_string_new(NULL);

        message_write(text, message);
        return text;
}
