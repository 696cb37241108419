/* perfd about itself: /status, /metrics, /healthz and /token. */
#include <sys/utsname.h>

#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/api/metrics/cost.h"
#include "daemon/status/status.h"

/* A reason may quote a path, a URL or a symbol, and so may the part of a name after a colon. */
static json_object *features_to_json(const Caller *caller) {
        g_autoptr(GPtrArray) features = status_features();
        json_object *all = json_object_new_object();

        FOREACH_POINTER (StatusFeature, feature, features) {
                if (caller_is_restricted(caller) && strchr(feature->name, ':'))
                        continue;

                json_object *object = json_object_new_object();
                json_set_bool(object, "enabled", !feature->reason);
                if (feature->reason && !caller_is_restricted(caller)) {
                        g_autofree char *reason = g_utf8_make_valid(feature->reason, -1);

                        json_set_string(object, "reason", reason);
                }
                json_object_object_add(all, feature->name, object);
        }
        return all;
}

static json_object *cost_to_json(nsec_t uptime) {
        json_object *object = json_object_new_object();
        Cost cost = cost_measure();

        json_set_seconds(object, "cpu_seconds", cost.cpu);
        json_set_number(object, "cores", (double) cost.cpu / uptime);
        json_set_count(object, "memory_bytes", cost.memory);
        json_set_count(object, "processes", cost.n_processes);
        return object;
}

static void json_set_figures(json_object *reply) {
        FOREACH_POINTER (StatusFigure, figure, status_figures()) {
                json_object *section = json_object_object_get(reply, figure->section);

                if (!json_object_is_type(section, json_type_object))
                        section = json_set(reply, figure->section, json_object_new_object());
                json_set(section, figure->name, json_object_new_int64(figure->value));
        }
}

int serve_status(Request *request, void *userdata, Error *error) {
        static const char *const access_names[] = {
                [ACCESS_RESTRICTED] = "restricted",
                [ACCESS_READ] = "read",
                [ACCESS_ADMIN] = "admin",
        };
        Api *api = userdata;
        const Caller *caller = request_caller(request);
        nsec_t uptime = clock_now(CLOCK_MONOTONIC) - api->started_monotonic,
               oldest = query_oldest(api->store);
        json_object *reply = reply_object_new(caller);
        struct utsname system = {};

        uname(&system);
        g_autofree char *host = g_utf8_make_valid(system.nodename, -1);

        json_set_string(reply, "version", PERFD_VERSION);
        json_set_string(reply, "host", host);
        json_set_string(reply, "kernel", system.release);
        json_set_count(reply, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
        json_set_time(reply, "started", api->started);
        json_set_seconds(reply, "uptime_seconds", uptime);
        json_set_bool(reply, "sampling", status_is_sampling());
        json_set_count(reply, "frequency", api->frequency);
        json_set_string(reply, "access", access_names[caller->access]);
        if (oldest > 0)
                json_set_time(reply, "oldest", oldest);
        else
                json_set(reply, "oldest", NULL);
        json_set(reply, "features", features_to_json(caller));
        json_set(reply, "cost", cost_to_json(uptime));
        json_set_figures(reply);
        return request_reply_json(request, reply);
}

int serve_metrics(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        GString *text = metrics_scrape(api->metrics, clock_now(CLOCK_REALTIME));

        return request_reply(request, "text/plain; version=0.0.4; charset=utf-8",
                             g_string_free_to_bytes(text));
}

int serve_health(Request *request, void *userdata, Error *error) {
        if (!status_is_sampling())
                return error_set(error, ETIMEDOUT, "perfd is not sampling");
        return request_reply(request, "text/plain", g_bytes_new_static("ok\n", 3));
}

int serve_token(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        json_object *reply = reply_object_new(request_caller(request));

        json_set_string(reply, "token", api->token);
        return request_reply_json(request, reply);
}
