/* Protobuf's JSON form, for the field types that perfd's messages have. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/api/encode/fields.h"

static inline void message_free(ProtobufCMessage *message) {
        protobuf_c_message_free_unpacked(message, NULL);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProtobufCMessage, message_free)

/* Skips unknown fields, as the binary form does. */
int message_from_json(const ProtobufCMessageDescriptor *type,
                      json_object *object,
                      ProtobufCMessage **ret,
                      Error *error);
GString *message_to_json(const ProtobufCMessage *message);
