#include <pthread.h>
#include <string.h>

#include "daemon/api/access/origin.h"
#include "daemon/api/access/token.h"
#include "daemon/api/http/request.h"
#include "daemon/api/http/router.h"

typedef struct Binding {
        const Route *route;
        void *userdata;
} Binding;

struct Router {
        char *token;
        GArray *bindings;
        pthread_mutex_t lock;
        char **allowed_hosts;
};

Router *router_new(const char *token) {
        Router *router = g_new(Router, 1);

        *router = (Router){ g_strdup(token), g_array_new(false, false, sizeof(Binding)),
                            PTHREAD_MUTEX_INITIALIZER };
        return router;
}

void router_free(Router *router) {
        g_free(router->token);
        g_array_unref(router->bindings);
        g_strfreev(router->allowed_hosts);
        g_free(router);
}

void router_add(Router *router, const Route *route, void *userdata) {
        g_array_append_vals(router->bindings, &(Binding){ route, userdata }, 1);
}

void router_set_allowed_hosts(Router *router, char **names) {
        pthread_mutex_lock(&router->lock);
        g_strfreev(router->allowed_hosts);
        router->allowed_hosts = g_strdupv(names);
        pthread_mutex_unlock(&router->lock);
}

/* 0 if the route does not match; otherwise more for a closer match. */
static size_t route_fit(const Route *route, const char *path) {
        size_t n = strcspn(route->path, "*");

        if (!route->path[n])
                return strcmp(route->path, path) == 0 ? SIZE_MAX : 0;
        return strncmp(route->path, path, n) == 0 ? n : 0;
}

/* Returns the methods that the path has. */
static GString *router_find(Router *router, Request *request, const char *method) {
        GString *methods = g_string_new(NULL);
        size_t best = 1;

        request->headers_only = strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
        if (request->headers_only)
                method = MHD_HTTP_METHOD_GET;

        const Binding *bindings = (const Binding *) router->bindings->data;
        FOREACH_ARRAY (binding, bindings, router->bindings->len)
                best = MAX(best, route_fit(binding->route, request->path));
        FOREACH_ARRAY (binding, bindings, router->bindings->len) {
                /* The route for every path says nothing about which methods a path has. */
                if (route_fit(binding->route, request->path) != best ||
                    (best == 1 && strcmp(binding->route->method, method) != 0))
                        continue;

                g_string_append_printf(methods, "%s%s", methods->len > 0 ? ", " : "",
                                       binding->route->method);
                if (strcmp(binding->route->method, method) == 0) {
                        request->route = binding->route;
                        request->handler = binding->route->handler;
                        request->userdata = binding->userdata;
                }
        }
        return methods;
}

static void request_challenge(Request *request, const char *problem) {
        const char *offered = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);

        request_refuse(
                request, MHD_HTTP_UNAUTHORIZED,
                "%s: send the one that `sudo perfctl token` prints, as \"Authorization: Bearer TOKEN\" or "
                "as the Basic password",
                problem);
        /* A Basic challenge makes a browser open its own dialog, over a page that has just asked. */
        request_set_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                           offered && g_str_has_prefix(offered, "Bearer") ?
                                   "Bearer realm=\"perfd\"" :
                                   "Basic realm=\"perfd (the password is the token)\"");
}

static bool request_is_forwarded(const Request *request) {
        static const char *const marks[] = { "Forwarded", "X-Forwarded-For", "X-Real-IP", "Via", NULL };

        STRV_FOREACH (mark, marks)
                if (request_header(request, *mark))
                        return true;
        return false;
}

/* An image or a script that another site's page loads from here comes without an Origin. */
static bool request_is_embedded(const Request *request) {
        return g_strcmp0(request_header(request, "Sec-Fetch-Site"), "cross-site") == 0 &&
               g_strcmp0(request_header(request, "Sec-Fetch-Dest"), "document") != 0;
}

static void router_check_local(Router *router, Request *request) {
        const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
        const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN);
        Transport transport = request->connection->peer.transport;

        pthread_mutex_lock(&router->lock);
        g_auto(GStrv) allowed_hosts = g_strdupv(router->allowed_hosts);
        pthread_mutex_unlock(&router->lock);

        if (transport == TRANSPORT_NETWORK)
                request_challenge(request, "callers from elsewhere need the token");
        else if (request->forwarded)
                request_challenge(request, "a request that came through a proxy needs the token");
        else if (host && !host_is_ours(host, transport, allowed_hosts))
                request_refuse(
                        request, MHD_HTTP_FORBIDDEN,
                        "the Host \"%s\" is not this machine's: use localhost, send the token, or add the "
                        "name to allowed_hosts in perfd.conf",
                        host);
        else if (origin ? !origin_is_ours(origin, allowed_hosts) : request_is_embedded(request))
                request_refuse(request, MHD_HTTP_FORBIDDEN,
                               "the request's Origin is a page of another site: send the token, or add the "
                               "site's name to allowed_hosts in perfd.conf");
}

void router_admit(Router *router, Request *request, const char *method) {
        const char *authorization = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);

        request_parse_target(request);
        if (request->reply.status)
                return;

        g_autoptr(GString) methods = router_find(router, request, method);
        if (request->route && request->route->access == ACCESS_ANYONE)
                return;

        request->forwarded = request_is_forwarded(request);
        request->has_token = authorization && token_matches(router->token, authorization);
        if (request->has_token)
                request->caller = (Caller){ ACCESS_READ, .sees_processes = true };
        else if (authorization)
                request_challenge(request, "the token is wrong");
        else
                router_check_local(router, request);
        if (request->reply.status || request->route)
                return;

        if (methods->len == 0) {
                request_refuse(request, MHD_HTTP_NOT_FOUND, "there is no %s %s", method, request->path);
                return;
        }
        request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes %s, not %s", request->path,
                       methods->str, method);
        request_set_header(request, MHD_HTTP_HEADER_ALLOW, methods->str);
}

void request_authorize(Request *request) {
        const Route *route = request->route;

        if (request->caller.access < route->access) {
                request_refuse(
                        request, MHD_HTTP_FORBIDDEN, "%s %s %s", route->method, request->path,
                        route->access == ACCESS_ADMIN ?
                                "is only for the host's root, on the Unix socket: use `sudo perfctl`" :
                                "shows more than top would: " ACCESS_HINT);
                return;
        }

        FOREACH_ARRAY (parameter, (const Parameter *) request->parameters->data, request->parameters->len) {
                bool is_own = route_takes_parameter(route, parameter->name);

                if (!is_own && !route->selects)
                        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                                       "unknown parameter \"%s\": %s takes %s", parameter->name,
                                       request->path, route->parameters ?: "none");
                else if (is_own &&
                         strcmp(request_parameter(request, parameter->name), parameter->value) != 0)
                        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                                       "%s is given twice, with different values", parameter->name);
                if (request->reply.status)
                        return;
        }
}
