#include "daemon/api/pyroscope/connect.h"
#include "daemon/api/encode/pprof.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/api/pyroscope/call.h"
#include "daemon/api/pyroscope/protojson.h"

#define TYPE_PROTO "application/proto"
#define TYPE_JSON "application/json"

typedef struct Method {
        const char *name;
        const ProtobufCMessageDescriptor *request;
        int (*run)(Call *call, const void *message);
} Method;

static const Method methods[] = {
        { "ProfileTypes", &querier__profile_types_request__descriptor, call_profile_types },
        { "LabelNames", &querier__label_names_request__descriptor, call_label_names },
        { "LabelValues", &querier__label_values_request__descriptor, call_label_values },
        { "Series", &querier__label_sets_request__descriptor, call_label_sets },
        { "GetProfileStats", &querier__empty__descriptor, call_stats },
        { "SelectMergeStacktraces", &querier__flame_request__descriptor, call_flame },
        { "Diff", &querier__diff_request__descriptor, call_diff },
        { "SelectMergeProfile", &querier__pprof_request__descriptor, call_pprof },
        { "SelectSeries", &querier__timeline_request__descriptor, call_timeline },
};

static const char *connect_code(unsigned status) {
        switch (status) {
        case 400:
        case 415:
                return "invalid_argument";
        case 401:
                return "unauthenticated";
        case 403:
                return "permission_denied";
        case 413:
        case 422:
        case 429:
                return "resource_exhausted";
        case 501:
                return "unimplemented";
        case 503:
                return "unavailable";
        default:
                return "internal";
        }
}

json_object *connect_describe_error(unsigned status, const char *message) {
        json_object *body = json_object_new_object();

        json_set_string(body, "code", connect_code(status));
        json_set_string(body, "message", message);
        return body;
}

void *call_keep(Call *call, void *memory) {
        g_ptr_array_add(call->kept, memory);
        return memory;
}

void *call_new_messages(Call *call, const ProtobufCMessageDescriptor *type, size_t n) {
        void **list = call_keep(call, g_new(void *, n));
        char *messages = call_keep(call, g_malloc_n(n, type->sizeof_message));

        for (size_t i = 0; i < n; i++)
                protobuf_c_message_init(type, list[i] = messages + i * type->sizeof_message);
        return list;
}

int call_reply(Call *call, const ProtobufCMessage *message) {
        GString *body = call->json ? message_to_json(message) : g_string_new(NULL);

        if (!call->json)
                message_append(body, message);
        return request_reply(call->request, call->json ? TYPE_JSON : TYPE_PROTO,
                             g_string_free_to_bytes(body));
}

int call_reply_packed(Call *call, const ProtobufCMessageDescriptor *type, GBytes *packed) {
        if (!call->json)
                return request_reply(call->request, TYPE_PROTO, g_bytes_ref(packed));

        g_autoptr(ProtobufCMessage) message = protobuf_c_message_unpack(type, NULL, g_bytes_get_size(packed),
                                                                        g_bytes_get_data(packed, NULL));
        if (!message)
                return error_set(call->error, E2BIG, "the reply is too big for JSON: ask for " TYPE_PROTO);
        return call_reply(call, message);
}

static int call_decode(Call *call, const ProtobufCMessageDescriptor *type, ProtobufCMessage **ret) {
        const char *content_type = request_header(call->request, "Content-Type") ?: "";
        const char *coding = request_header(call->request, "Content-Encoding") ?: "identity";
        g_autofree char *media_type = g_strstrip(g_ascii_strdown(content_type, strcspn(content_type, ";")));
        const GString *body = request_body(call->request);
        g_autoptr(json_object) object = NULL;

        if (strcmp(coding, "identity") != 0)
                return error_set(call->error, ENOSYS, "requests must not be compressed, and this one is %s",
                                 coding);

        call->json = strcmp(media_type, TYPE_JSON) == 0;
        if (call->json) {
                int r = request_body_json(call->request, &object, call->error);
                return r < 0 ? r : message_from_json(type, object, ret, call->error);
        }
        if (strcmp(media_type, TYPE_PROTO) != 0)
                return error_set(call->error, EMEDIUMTYPE,
                                 "Content-Type must be " TYPE_PROTO " or " TYPE_JSON ", not \"%s\"",
                                 content_type);

        ProtobufCMessage *message =
                protobuf_c_message_unpack(type, NULL, body->len, (const uint8_t *) body->str);
        if (!message)
                return error_set(call->error, EINVAL, "the body is not this call's protobuf message");

        *ret = message;
        return 0;
}

int serve_querier(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        g_autoptr(GPtrArray) kept = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(ProtobufCMessage) message = NULL;
        Call call = { request, api->store, .kept = kept, .error = error };

        FOREACH_ARRAY (method, methods, G_N_ELEMENTS(methods))
                if (strcmp(method->name, request_path_tail(request)) == 0) {
                        int r = call_decode(&call, method->request, &message);
                        return r < 0 ? r : method->run(&call, message);
                }
        return error_set(error, ENOSYS, "perfd does not answer %s", request_path_tail(request));
}
