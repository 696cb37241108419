/* /probes */
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/api/metrics/exposition.h"
#include "daemon/events/probes/orders.h"

#define SECONDS_DEFAULT 600
#define SECONDS_MAX (30 * 86400)

static json_object *report_to_json(const ProbeReport *report) {
        static const char *const states[] = {
                [PROBE_PLACING] = "placing",
                [PROBE_ACTIVE] = "active",
                [PROBE_WAITING] = "waiting",
        };
        const ProbeSpec *spec = report->spec;
        g_autofree char *text = g_utf8_make_valid(spec->text, -1);
        g_autofree char *cgroup = spec->cgroup ? g_utf8_make_valid(spec->cgroup, -1) : NULL;
        json_object *object = json_object_new_object();

        json_set_string(object, "name", spec->name);
        json_set_string(object, "probe", text);
        json_set_string(object, "cgroup", cgroup);
        json_set_bool(object, "record", spec->use == PROBE_RECORDED);
        json_set_count(object, "count", report->count);
        json_set_string(object, "state", states[report->state]);
        json_set_string(object, "reason", report->reason);
        if (report->expires > 0)
                json_set_time(object, "expires", clock_from_monotonic(CLOCK_REALTIME, report->expires));
        return object;
}

static unsigned refusal_status(int error) {
        return error == -EEXIST ? 409 : 422;
}

/* Of a list, those that could be placed stay. */
static int reply_added(Request *request, const Order *order) {
        g_autoptr(GString) message = g_string_new(NULL);
        json_object *reply = reply_object_new(request_caller(request));
        json_object *added = json_set(reply, "probes", json_object_new_array()), *failed = NULL;

        request_set_status(request, 201);
        FOREACH_ARRAY (report, (const ProbeReport *) order->reports->data, order->reports->len) {
                if (report->error == 0) {
                        json_append(added, report_to_json(report));
                        continue;
                }

                if (!failed) {
                        failed = json_set(reply, "failed", json_object_new_array());
                        request_set_status(request, refusal_status(report->error));
                }
                json_object *item = json_append(failed, json_object_new_object());
                json_set_string(item, "name", report->spec->name);
                json_set_string(item, "probe", report->spec->text);
                json_set_string(item, "error", report->reason);
                g_string_append_printf(message, "%s%s: %s", message->len > 0 ? ". " : "", report->spec->name,
                                       report->reason);
        }

        if (failed)
                json_set_string(reply, "error", message->str);
        return request_reply_json(request, reply);
}

static int await_order(Request *request, void *userdata, Error *error) {
        Order *order = userdata;

        if (!order->done)
                return request_wait(request, COLLECTOR_POLL_INTERVAL, await_order, order,
                                    (GDestroyNotify) order_unref);
        if (order->kind == ORDER_ADD)
                return reply_added(request, order);
        if (order->kind == ORDER_REMOVE)
                return order->reports->len > 0 ?
                               0 :
                               error_set(error, ENOENT, "there is no probe named \"%s\"%s%s", order->name,
                                         order->cgroup ? " for " : "", order->cgroup ?: "");

        json_object *reply = reply_object_new(request_caller(request));
        json_object *list = json_set(reply, "probes", json_object_new_array());
        FOREACH_ARRAY (report, (const ProbeReport *) order->reports->data, order->reports->len)
                json_append(list, report_to_json(report));
        return request_reply_json(request, reply);
}

/* Takes the order. */
static int send_order(Request *request, const Api *api, Order *order, Error *error) {
        request_wait(request, COLLECTOR_POLL_INTERVAL, await_order, order, (GDestroyNotify) order_unref);
        return probes_post(api->probes, order, error);
}

static int check_member(const char *key, json_object *value, Error *error) {
        static const struct {
                const char *key, *what;
                json_type type;
        } members[] = {
                { "probe", "a string", json_type_string },
                { "name", "a string", json_type_string },
                { "cgroup", "a string", json_type_string },
                { "seconds", "a whole number", json_type_int },
                { "record", "true or false", json_type_boolean },
        };

        FOREACH_ARRAY (member, members, G_N_ELEMENTS(members)) {
                if (!g_str_equal(member->key, key))
                        continue;
                if (value && !json_object_is_type(value, member->type))
                        return error_set(error, EINVAL, "\"%s\" must be %s", key, member->what);
                if (value && member->type == json_type_string &&
                    strlen(json_object_get_string(value)) != (size_t) json_object_get_string_len(value))
                        return error_set(error, EINVAL, "\"%s\" must not hold a NUL", key);
                return 0;
        }
        return error_set(error, EINVAL,
                         "a probe has no \"%s\"; it has probe, name, cgroup, seconds and record", key);
}

static const char *member_text(json_object *object, const char *key) {
        return json_object_get_string(json_object_object_get(object, key));
}

static int order_add_spec(Order *order, json_object *object, Error *error) {
        ProbeSpec *spec;

        if (!json_object_is_type(object, json_type_object) || !member_text(object, "probe"))
                return error_set(error, EINVAL,
                                 "the body must be an object such as {\"name\": \"queries\", \"probe\": "
                                 "\"uprobe:/usr/bin/db:run_query\"}, or a list of them");

        json_object_object_foreach (object, key, value) {
                int r = check_member(key, value, error);
                if (r < 0)
                        return r;
        }

        json_object *given = json_object_object_get(object, "seconds");
        int64_t seconds = given ? json_object_get_int64(given) : SECONDS_DEFAULT;
        if (seconds < 1 || seconds > SECONDS_MAX)
                return error_set(
                        error, EINVAL,
                        "\"seconds\" must be from 1 to %d; a probe that stays belongs in the config",
                        SECONDS_MAX);

        int r = probe_spec_parse(member_text(object, "name"), member_text(object, "probe"),
                                 member_text(object, "cgroup"), &spec, error);
        if (r < 0)
                return r;

        spec->lifetime = seconds * NSEC_PER_SEC;
        spec->use = json_object_get_boolean(json_object_object_get(object, "record")) ? PROBE_RECORDED :
                                                                                        PROBE_STORED;
        g_ptr_array_add(order->specs, spec);
        return 0;
}

int serve_add_probes(Request *request, void *userdata, Error *error) {
        g_autoptr(Order) order = order_new(ORDER_ADD);
        g_autoptr(json_object) body = NULL;

        int r = request_body_json(request, &body, error);
        if (r < 0)
                return r;

        bool is_list = json_object_is_type(body, json_type_array);
        size_t n = is_list ? json_object_array_length(body) : 1;
        if (n < 1 || n > PROBES_MAX)
                return error_set(error, EINVAL, "the list must hold from 1 to %d probes", PROBES_MAX);

        for (size_t i = 0; i < n && r >= 0; i++)
                r = order_add_spec(order, is_list ? json_object_array_get_idx(body, i) : body, error);
        return r < 0 ? r : send_order(request, userdata, g_steal_pointer(&order), error);
}

int serve_remove_probe(Request *request, void *userdata, Error *error) {
        Order *order = order_new(ORDER_REMOVE);

        order->name = g_strdup(request_path_tail(request));
        order->cgroup = g_strdup(request_parameter(request, "cgroup"));
        return send_order(request, userdata, order, error);
}

int serve_probes(Request *request, void *userdata, Error *error) {
        return send_order(request, userdata, order_new(ORDER_LIST), error);
}

/* Only the name, since any local user may scrape. */
void probes_write_metrics(GString *text, void *probes) {
        g_autoptr(GArray) reports = probes_last_reports(probes);
        g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

        if (reports->len > 0)
                exposition_add_family(text, "probe_hits_total", "The exact count of a probe's hits.");
        FOREACH_ARRAY (report, (const ProbeReport *) reports->data, reports->len) {
                g_autoptr(GString) labels = g_string_new(NULL);

                /* One that is both sampled and recorded has the name twice. */
                exposition_add_label(labels, "probe", report->spec->name);
                if (report->spec->kind != PROBE_OFF_CPU && g_hash_table_add(written, g_strdup(labels->str)))
                        exposition_add_value(text, "probe_hits_total", labels->str, (double) report->count);
        }
}
