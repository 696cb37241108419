#include "daemon/api/endpoints/caller.h"

bool caller_sees_label(const Caller *caller, const char *name) {
        /* service_name falls back on comm. */
        static const char *const of_processes[] = { "pid", "nspid",        "comm", "thread",
                                                    "uid", "service_name", NULL };

        if (!caller_is_restricted(caller))
                return true;
        /* /proc shows nobody another user's exe. */
        return strcmp(name, "exe") != 0 && (caller->sees_processes || !g_strv_contains(of_processes, name));
}

int caller_check_label(const Caller *caller, const char *name, Error *error) {
        if (!caller_sees_label(caller, name))
                return error_set(error, EACCES, "the label %s shows more than top would: " ACCESS_HINT,
                                 name);
        return 0;
}

static int caller_check_parameter(const Caller *caller, const Parameter *parameter, Error *error) {
        g_autoptr(GArray) terms = NULL;
        int r = caller_check_label(caller, parameter->name, error);

        if (r >= 0 && *parameter->value && strcmp(parameter->name, "focus") == 0)
                return error_set(error, EACCES, "focus reveals functions: " ACCESS_HINT);
        if (r >= 0 && *parameter->value && strcmp(parameter->name, "match") == 0)
                r = selector_parse(parameter->value, &terms, error);

        for (size_t i = 0; r >= 0 && terms && i < terms->len; i++)
                r = caller_check_label(caller, g_array_index(terms, MatchTerm, i).name, error);
        return r;
}

static int
selection_restrict(Selection *selection, const Caller *caller, const GArray *parameters, Error *error) {
        FOREACH_ARRAY (parameter, (const Parameter *) parameters->data, parameters->len) {
                int r = caller_check_parameter(caller, parameter, error);
                if (r < 0)
                        return r;
        }
        STRV_FOREACH (label, selection->by) {
                int r = caller_check_label(caller, *label, error);
                if (r < 0)
                        return r;
        }

        selection->totals_only = true;
        if (!caller->sees_processes)
                selection->top = 0;
        return 0;
}

GArray *request_selection_parameters(const Request *request) {
        const GArray *all = request_parameters(request);
        GArray *parameters = g_array_new(false, false, sizeof(Parameter));

        FOREACH_ARRAY (parameter, (const Parameter *) all->data, all->len)
                if (!route_takes_parameter(request_route(request), parameter->name))
                        g_array_append_vals(parameters, parameter, 1);
        return parameters;
}

int request_selection(const Request *request, Store *store, Selection **ret, Error *error) {
        const Caller *caller = request_caller(request);
        g_autoptr(GArray) parameters = request_selection_parameters(request);
        g_autoptr(Selection) selection = NULL;

        int r = selection_parse(store, (const Parameter *) parameters->data, parameters->len,
                                clock_now(CLOCK_REALTIME), &selection, error);
        if (r < 0)
                return r;

        if (caller_is_restricted(caller)) {
                /* A probe's hits tell when a function ran. */
                if (strcmp(selection->event, "cpu") != 0)
                        return error_set(error, EACCES,
                                         "events other than cpu show more than top would: " ACCESS_HINT);

                r = selection_restrict(selection, caller, parameters, error);
                if (r < 0)
                        return r;
        }

        *ret = g_steal_pointer(&selection);
        return 0;
}

int reply_check_items(size_t n, size_t max, Error *error) {
        if (n > max)
                return error_set(error, E2BIG,
                                 "the reply would have %zu items, and the most is %zu: ask for fewer, with "
                                 "limit, top or step",
                                 n, max);
        return 0;
}

json_object *reply_object_new(const Caller *caller) {
        json_object *reply = json_object_new_object();

        json_set_count(reply, "api", 1);
        json_set_bool(reply, "restricted", caller_is_restricted(caller));
        if (caller_is_restricted(caller))
                json_set_string(reply, "hint", "To see functions, " ACCESS_HINT ".");
        return reply;
}

void json_set_group_labels(json_object *object, const LabelSet *set, const Caller *caller) {
        json_object *labels = json_set(object, "labels", json_object_new_object());
        json_object *ids = json_set(object, "ids", json_object_new_object());

        FOREACH_ARRAY (label, set->items, set->n_items)
                if (caller_sees_label(caller, label->name)) {
                        json_set_string(labels, label->name, label->value);
                        json_set_identity(ids, label->name, label->id);
                }
        json_set_identity(ids, "cgroup", set->pathless_cgroup);
        if (set->started > 0)
                json_set_time(object, "started", set->started);
}

static bool rows_write(void *writer, GString *text) {
        return row_writer_write(writer, text);
}

BodyStream rows_to_stream(RowWriter *writer) {
        return (BodyStream){ rows_write, writer, (GDestroyNotify) row_writer_free,
                             row_writer_tree_bytes(writer) };
}
