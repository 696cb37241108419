/* What an endpoint needs from the server: a place in the routing table, its request, and ways to reply. */
#pragma once

#include "common/clock.h"
#include "common/error.h"
#include "daemon/api/access/access.h"
#include "daemon/api/encode/fields.h"

/* A body of this type is compressed already. */
#define CONTENT_TYPE_PACKED "application/octet-stream"

typedef struct Request Request;

/* Runs on a thread of its own and may block for some seconds. It sets a reply, or fails with words in error.
 * The errno chooses the status: EINVAL and ERANGE 400, EACCES and EPERM 403, ENOENT 404, EEXIST 409,
 * EMEDIUMTYPE 415, E2BIG, ENOBUFS and EOPNOTSUPP 422, EBUSY 429, ENOSYS 501, ECANCELED and ETIMEDOUT 503,
 * any other 500. Success without a reply is a 204. */
typedef int (*RouteHandler)(Request *request, void *userdata, Error *error);

typedef struct Route {
        const char *method; /* GET also answers HEAD */
        const char *path;   /* one that ends in * is a prefix; the longest match wins */
        Access access;
        RouteHandler handler;
        const char *parameters; /* the names it takes, with spaces between; any other is a 400 */
        bool selects;           /* leaves other names to request_selection() instead */
        bool quick;             /* costs little, so it need not queue behind queries */
        /* For a protocol with errors of its own. The default is {"error": message}. */
        json_object *(*describe_error)(unsigned status, const char *message);
} Route;

/* A body that is too big to hold at once. */
typedef struct BodyStream {
        bool (*write)(void *state, GString *text); /* appends a little more; false once all is written */
        void *state;
        GDestroyNotify destroy;
        size_t state_size; /* roughly, in bytes */
} BodyStream;

const Route *request_route(const Request *request);
const Caller *request_caller(const Request *request);
/* What stands for the * of the route's path. */
const char *request_path_tail(const Request *request);
/* "http" or "https". */
const char *request_scheme(const Request *request);
/* NULL if absent. */
const char *request_header(const Request *request, const char *name);

/* Of Parameter, in the URL's order. They are valid UTF-8. */
const GArray *request_parameters(const Request *request);
/* NULL if absent. */
const char *request_parameter(const Request *request, const char *name);
/* Leaves *value alone if the parameter is absent. */
int request_parameter_unsigned(
        const Request *request, const char *name, uint64_t min, uint64_t max, uint64_t *value, Error *error);
bool route_takes_parameter(const Route *route, const char *name);

const GString *request_body(const Request *request);
int request_body_json(const Request *request, json_object **ret, Error *error);

/* These take the body, and return 0 for `return request_reply…`. The status is 200 unless set. */
int request_reply(Request *request, const char *content_type, GBytes *body);
int request_reply_json(Request *request, json_object *body);
int request_reply_json_text(Request *request, GString *body);
int request_reply_stream(Request *request, const char *content_type, BodyStream body);
void request_set_status(Request *request, unsigned status);
void request_set_header(Request *request, const char *name, const char *value);

/* For `return request_wait(…)`: runs handler after delay, holding no thread meanwhile. state is its
 * userdata, and is freed with the request. To wait again, pass the same state. */
int request_wait(Request *request, nsec_t delay, RouteHandler handler, void *state, GDestroyNotify destroy);
