/* /samples */
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"

static void json_set_restraint(json_object *object, Restraint restraint) {
        if (restraint.limit_millicores > 0)
                json_set_number(object, "limit_cores", restraint.limit_millicores / 1000.0);
        if (restraint.throttled >= 0)
                json_set_seconds(object, "throttled_seconds", restraint.throttled);
        if (restraint.pressure >= 0)
                json_set_seconds(object, "pressure_seconds", restraint.pressure);
}

static json_object *functions_to_json(const Group *group, const Extent *extent) {
        json_object *array = json_object_new_array();

        FOREACH_ARRAY (function, group->functions, group->n_functions) {
                json_object *object = json_append(array, json_object_new_object());

                json_set_function(object, function->frame);
                json_set_count(object, "self",
                               extent_weigh(extent, function->self.samples, function->self.value));
                json_set_count(object, "total",
                               extent_weigh(extent, function->total.samples, function->total.value));
        }
        return array;
}

static json_object *processes_to_json(const Group *group, const Extent *extent) {
        json_object *array = json_object_new_array();

        FOREACH_ARRAY (process, group->processes, group->n_processes) {
                json_object *object = json_append(array, json_object_new_object());
                const TaskLabels *task = process->task;

                if (task->pid != ID_UNKNOWN)
                        json_set_count(object, "pid", task->pid);
                json_set_string(object, "comm", task->comm);
                json_set_count(object, "samples", process->amount.samples);
                if (!extent_is_cpu(extent))
                        json_set_count(object, "value", process->amount.value);
                if (task->started > 0)
                        json_set_time(object, "started", task->started);
                json_set_identity(object, "pidns", task->namespaces[NAMESPACE_PID]);
                json_set_identity(object, "cgroupns", task->namespaces[NAMESPACE_CGROUP]);
        }
        return array;
}

static json_object *group_to_json(const Group *group, const Extent *extent, const Caller *caller) {
        json_object *object = json_object_new_object();

        json_set_group_labels(object, &group->labels, caller);
        json_set_amount(object, extent, group->amount);
        json_set_restraint(object, group->restraint);
        if (!caller_is_restricted(caller))
                json_set(object, "functions", functions_to_json(group, extent));
        if (caller->sees_processes)
                json_set(object, "processes", processes_to_json(group, extent));
        return object;
}

int serve_samples(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const Caller *caller = request_caller(request);
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Groups) groups = NULL;

        int r = request_selection(request, api->store, &selection, error);
        if (r >= 0)
                r = query_groups(api->store, selection, &groups, error);
        if (r < 0)
                return r;

        size_t n_items = groups->n_groups;
        FOREACH_ARRAY (group, groups->groups, groups->n_groups)
                n_items += group->n_functions + group->n_processes;
        r = reply_check_items(n_items, REPLY_ITEMS_MAX, error);
        if (r < 0)
                return r;

        json_object *reply = reply_object_new(caller);
        json_set_extent(reply, &groups->extent);
        if (groups->n_other > 0) {
                json_object *other = json_set(reply, "other", json_object_new_object());

                json_set_count(other, "groups", groups->n_other);
                json_set_amount(other, &groups->extent, groups->other);
        }

        GString *text = json_list_begin(reply, "groups");
        FOREACH_ARRAY (group, groups->groups, groups->n_groups)
                json_list_append(text, group_to_json(group, &groups->extent, caller));
        return request_reply_json_text(request, json_list_end(text));
}
