/* What there is to ask about: /labels, /events and /targets. */
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"

#define TARGETS_MAX 4096
#define TARGETS_WINDOW (10 * NSEC_PER_MINUTE)

int serve_label_names(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const Caller *caller = request_caller(request);
        g_autoptr(Selection) selection = NULL;

        int r = request_selection(request, api->store, &selection, error);
        if (r < 0)
                return r;

        g_auto(GStrv) names = query_label_names(api->store);
        json_object *reply = reply_object_new(caller),
                    *array = json_set(reply, "labels", json_object_new_array());
        STRV_FOREACH (name, names)
                if (caller_sees_label(caller, *name))
                        json_append(array, json_object_new_string(*name));
        return request_reply_json(request, reply);
}

int serve_label_values(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const char *name = request_path_tail(request);
        g_autoptr(Selection) selection = NULL;
        g_auto(GStrv) values = NULL;

        int r = caller_check_label(request_caller(request), name, error);
        if (r >= 0)
                r = request_selection(request, api->store, &selection, error);
        if (r >= 0)
                r = query_label_values(api->store, selection, name, &values, error);
        if (r < 0)
                return r;

        json_object *reply = reply_object_new(request_caller(request));
        json_set_string(reply, "label", name);
        json_set(reply, "values", json_from_strv(values));
        return request_reply_json(request, reply);
}

int serve_events(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const Caller *caller = request_caller(request);
        g_autoptr(GArray) events = query_events(api->store);
        json_object *reply = reply_object_new(caller),
                    *array = json_set(reply, "events", json_object_new_array());

        FOREACH_ARRAY (event, (const EventInfo *) events->data,
                       caller_is_restricted(caller) ? 1 : events->len) {
                json_object *object = json_append(array, json_object_new_object());

                json_set_string(object, "name", event->name);
                json_set_string(object, "unit", event->unit);
        }
        return request_reply_json(request, reply);
}

static json_object *target_to_json(const Request *request, const LabelSet *set) {
        static const char *const kept[] = { "service_name",  "container", "image", "pod",
                                            "k8s_namespace", "workload",  "host",  NULL };
        json_object *target = json_object_new_object();

        /* The address by which the scraper found this list is one that it can reach. */
        g_autofree char *address =
                g_utf8_make_valid(request_header(request, "Host") ?: "localhost:9100", -1);
        json_set(target, "targets", json_from_strv((char *[]){ address, NULL }));

        json_object *labels = json_set(target, "labels", json_object_new_object());
        json_set_string(labels, "__scheme__", request_scheme(request));
        json_set_string(labels, "__param_container_id", label_set_get(set, "container_id"));
        STRV_FOREACH (name, kept)
                json_set_string(labels, *name, label_set_get(set, *name));
        return target;
}

int serve_targets(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Groups) groups = NULL;

        int r = request_selection(request, api->store, &selection, error);
        if (r < 0)
                return r;
        if (selection->by)
                return error_set(error, EINVAL, "/targets takes no `by`: there is one target a container");

        if (!request_parameter(request, "from"))
                selection->from = selection->until - TARGETS_WINDOW;
        selection->limit =
                request_parameter(request, "limit") ? MIN(selection->limit, TARGETS_MAX) : TARGETS_MAX;
        selection->top = 0;
        selection_group_by(selection, "container,host");

        r = query_groups(api->store, selection, &groups, error);
        if (r < 0)
                return r;

        json_object *targets = json_object_new_array();
        FOREACH_ARRAY (group, groups->groups, groups->n_groups)
                if (label_set_get(&group->labels, "container_id"))
                        json_append(targets, target_to_json(request, &group->labels));
        return request_reply_json(request, targets);
}
