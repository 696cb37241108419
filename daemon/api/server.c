#include "daemon/api/server.h"
#include "daemon/api/access/token.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/api/http/http.h"
#include "daemon/api/pyroscope/connect.h"
#include "daemon/push/push.h"

struct Server {
        Api api;
        Router *router;
        Http *http;
        Push *push;
};

static const Route routes[] = {
        { "GET", "/healthz", ACCESS_ANYONE, serve_health },
        { "GET", "/status", ACCESS_RESTRICTED, serve_status, .quick = true },
        { "GET", "/metrics", ACCESS_RESTRICTED, serve_metrics, .quick = true },
        { "GET", "/events", ACCESS_RESTRICTED, serve_events, .quick = true },
        { "GET", "/labels", ACCESS_RESTRICTED, serve_label_names, .selects = true, .quick = true },
        { "GET", "/labels/*", ACCESS_RESTRICTED, serve_label_values, .selects = true },
        { "GET", "/samples", ACCESS_RESTRICTED, serve_samples, .selects = true },
        { "GET", "/series", ACCESS_RESTRICTED, serve_series, "step", .selects = true },
        { "GET", "/counters", ACCESS_RESTRICTED, serve_counters, "event", .selects = true },
        { "GET", "/targets", ACCESS_RESTRICTED, serve_targets, .selects = true },
        { "GET", "/profile", ACCESS_READ, serve_profile, "format max_nodes", .selects = true },
        { "GET", "/diff", ACCESS_READ, serve_diff, "max_nodes", .selects = true },
        { "GET", "/debug/pprof/profile", ACCESS_READ, serve_next_profile, "seconds max_nodes",
          .selects = true },
        { "POST", "/querier.v1.QuerierService/*", ACCESS_READ, serve_querier,
          .describe_error = connect_describe_error },
        { "GET", "/token", ACCESS_ADMIN, serve_token, .quick = true },
        /* The page keeps its state in the URL, so it takes any parameters. */
        { "GET", "/*", ACCESS_RESTRICTED, serve_page, .selects = true, .quick = true },
};

static const Route probe_routes[] = {
        { "GET", "/probes", ACCESS_READ, serve_probes, .quick = true },
        { "POST", "/probes", ACCESS_ADMIN, serve_add_probes },
        { "DELETE", "/probes/*", ACCESS_ADMIN, serve_remove_probe, "cgroup" },
        { "GET", "/recorder", ACCESS_READ, serve_recorder, "format", .selects = true },
};

static int server_open(Server *server, const Config *config, Error *error) {
        Api *api = &server->api;

        int r = token_load(config->state_dir, &api->token, error);
        if (r < 0)
                return r;

        server->router = router_new(api->token);
        FOREACH_ARRAY (route, routes, G_N_ELEMENTS(routes))
                router_add(server->router, route, api);
        if (api->probes) {
                FOREACH_ARRAY (route, probe_routes, G_N_ELEMENTS(probe_routes))
                        router_add(server->router, route, api);
                metrics_add_source(api->metrics, probes_write_metrics, api->probes);
        }

        r = http_new(config, server->router, &server->http, error);
        if (r < 0)
                return r;

        server->push = push_new(api->store, config->state_dir);
        server_reload(server, config);
        return http_serve(server->http, error);
}

int server_start(const Config *config, Store *store, Probes *probes, Server **ret, Error *error) {
        nsec_t now = clock_now(CLOCK_REALTIME);
        g_autoptr(Server) server = g_new(Server, 1);

        *server = (Server){ .api = { .store = store,
                                     .probes = probes,
                                     .started = now,
                                     .started_monotonic = clock_now(CLOCK_MONOTONIC),
                                     .metrics = metrics_new(store, now) } };

        int r = server_open(server, config, error);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&server);
        return 0;
}

void server_free(Server *server) {
        g_clear_pointer(&server->http, http_free);
        g_clear_pointer(&server->push, push_free);
        g_clear_pointer(&server->router, router_free);
        metrics_free(server->api.metrics);
        g_free(server->api.token);
        g_free(server);
}

void server_reload(Server *server, const Config *config) {
        server->api.frequency = config->frequency;
        router_set_allowed_hosts(server->router, config->allowed_hosts);
        push_configure(server->push, config);
}
