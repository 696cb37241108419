#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "common/parse.h"
#include "daemon/api/http/request.h"

#define JSON_DEPTH_MAX 16

static void parameter_clear(void *p) {
        Parameter *parameter = p;

        g_free((char *) parameter->name);
        g_free((char *) parameter->value);
}

Request *request_new(struct MHD_Connection *handle, Connection *connection, const char *target) {
        Request *request = g_new(Request, 1);

        *request = (Request){
                .handle = handle,
                .connection = connection,
                .target = g_strndup(target ?: "", MIN(strlen(target ?: ""), REQUEST_TARGET_MAX + 1)),
                .parameters = g_array_new(false, false, sizeof(Parameter)),
                .body = g_string_new(NULL),
                .reply.headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        };
        g_array_set_clear_func(request->parameters, parameter_clear);
        return request;
}

void request_free(Request *request) {
        bool took_memory = request->took_memory;

        if (request->userdata_destroy)
                request->userdata_destroy(request->userdata);
        reply_done(&request->reply);
        g_hash_table_unref(request->reply.headers);
        g_array_unref(request->parameters);
        g_string_free(request->body, true);
        g_free(request->target);
        g_free(request->path);
        g_free(request);

        if (took_memory)
                malloc_trim(0);
}

/* NULL for a bad escape, a NUL, or bytes that are not UTF-8. */
static char *text_unescape(const char *start, const char *end) {
        g_autofree char *text = g_uri_unescape_segment(start, end, NULL);

        return text && g_utf8_validate(text, -1, NULL) ? g_steal_pointer(&text) : NULL;
}

static bool request_parse_query(Request *request, const char *query) {
        g_auto(GStrv) pairs = g_strsplit(query, "&", -1);

        STRV_FOREACH (pair, pairs) {
                if (!**pair)
                        continue;

                const char *equals = strchrnul(g_strdelimit(*pair, "+", ' '), '=');
                Parameter parameter = { text_unescape(*pair, equals),
                                        text_unescape(equals + !!*equals, NULL) };

                g_array_append_val(request->parameters, parameter);
                if (!parameter.name || !parameter.value)
                        return false;
        }
        return true;
}

void request_parse_target(Request *request) {
        const char *mark = strchrnul(request->target, '?');

        if (strlen(request->target) > REQUEST_TARGET_MAX) {
                request_refuse(request, MHD_HTTP_URI_TOO_LONG, "the URL is longer than %" PRIu64 " bytes",
                               REQUEST_TARGET_MAX);
                return;
        }

        request->path = text_unescape(request->target, mark);
        if (!request->path || !request_parse_query(request, mark + !!*mark))
                request_refuse(request, MHD_HTTP_BAD_REQUEST,
                               "the URL must be percent-encoded UTF-8 without NUL; write %% itself as %%25");
}

const Route *request_route(const Request *request) {
        return request->route;
}

const Caller *request_caller(const Request *request) {
        return &request->caller;
}

const char *request_path_tail(const Request *request) {
        return request->path + strcspn(request->route->path, "*");
}

const char *request_scheme(const Request *request) {
        return request->connection->tls ? "https" : "http";
}

const char *request_header(const Request *request, const char *name) {
        return MHD_lookup_connection_value(request->handle, MHD_HEADER_KIND, name);
}

const GArray *request_parameters(const Request *request) {
        return request->parameters;
}

const char *request_parameter(const Request *request, const char *name) {
        FOREACH_ARRAY (parameter, (const Parameter *) request->parameters->data, request->parameters->len)
                if (strcmp(parameter->name, name) == 0)
                        return parameter->value;
        return NULL;
}

int request_parameter_unsigned(const Request *request,
                               const char *name,
                               uint64_t min,
                               uint64_t max,
                               uint64_t *value,
                               Error *error) {
        const char *text = request_parameter(request, name);

        if (text && parse_unsigned(text, min, max, value) < 0)
                return error_set(error, EINVAL,
                                 "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                                 name, min, max, text);
        return 0;
}

bool route_takes_parameter(const Route *route, const char *name) {
        g_auto(GStrv) names = parse_list(route->parameters ?: "");

        return g_strv_contains((const char *const *) names, name);
}

const GString *request_body(const Request *request) {
        return request->body;
}

int request_body_json(const Request *request, json_object **ret, Error *error) {
        json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX);

        json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
        /* With the NUL, which tells the parser that no more is coming. */
        g_autoptr(json_object) body =
                json_tokener_parse_ex(tokener, request->body->str, request->body->len + 1);
        enum json_tokener_error failure = json_tokener_get_error(tokener);
        json_tokener_free(tokener);

        if (failure != json_tokener_success)
                return error_set(error, EINVAL, "the body is not JSON: %s",
                                 json_tokener_error_desc(failure));

        *ret = g_steal_pointer(&body);
        return 0;
}

int request_wait(Request *request, nsec_t delay, RouteHandler handler, void *state, GDestroyNotify destroy) {
        g_assert(!request->userdata_destroy || request->userdata == state);

        request->wake_time = clock_now(CLOCK_MONOTONIC) + delay;
        request->handler = handler;
        request->userdata = state;
        request->userdata_destroy = destroy;
        return 0;
}
