/* /counters */
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/status/status.h"

/* A counter that cannot be opened is on the board as a feature of this prefix and its name. */
#define FEATURE_PREFIX "counter:"

static const struct {
        const char *name, *numerator, *denominator;
        double scale;
} ratios[] = {
        { "ipc", "instructions", "cycles", 1 },
        { "cache_miss_rate", "cache-misses", "cache-references", 1 },
        { "branch_miss_rate", "branch-misses", "branches", 1 },
        { "cache_mpki", "cache-misses", "instructions", 1000 },
        { "branch_mpki", "branch-misses", "instructions", 1000 },
};

static json_object *counter_to_json(const CounterSum *counter, const Caller *caller) {
        json_object *object = json_object_new_object();

        json_set_string(object, "event", counter->event);
        json_set_group_labels(object, &counter->labels, caller);
        json_set_count(object, "raw", counter->raw);
        json_set_count(object, "enabled_ns", counter->enabled);
        json_set_count(object, "running_ns", counter->running);
        json_set(object, "value", counter->running > 0 ? json_object_new_uint64(counter->value) : NULL);
        json_set_bool(object, "estimated", counter->estimated);
        return object;
}

static bool label_sets_equal(const LabelSet *a, const LabelSet *b) {
        if (a->n_items != b->n_items || a->pathless_cgroup.inode != b->pathless_cgroup.inode)
                return false;

        for (size_t i = 0; i < a->n_items; i++)
                if (strcmp(a->items[i].name, b->items[i].name) != 0 ||
                    strcmp(a->items[i].value, b->items[i].value) != 0 ||
                    a->items[i].id.inode != b->items[i].id.inode)
                        return false;
        return true;
}

static const CounterSum *group_find(const CounterSum *group, size_t n, const char *event) {
        FOREACH_ARRAY (counter, group, n)
                if (counter->running > 0 && strcmp(counter->event, event) == 0)
                        return counter;
        return NULL;
}

static void json_append_ratios(json_object *array, const CounterSum *group, size_t n, const Caller *caller) {
        json_object *object = NULL;

        FOREACH_ARRAY (ratio, ratios, G_N_ELEMENTS(ratios)) {
                const CounterSum *numerator = group_find(group, n, ratio->numerator);
                const CounterSum *denominator = group_find(group, n, ratio->denominator);

                if (!numerator || !denominator || denominator->value == 0)
                        continue;
                if (!object) {
                        object = json_append(array, json_object_new_object());
                        json_set_group_labels(object, &group->labels, caller);
                }
                json_set_number(object, ratio->name, ratio->scale * numerator->value / denominator->value);
        }
}

static json_object *ratios_to_json(const Counters *counters, const Caller *caller) {
        json_object *array = json_object_new_array();
        const CounterSum *all = counters->counters;

        for (size_t first = 0, end = 0; first < counters->n_counters; first = end) {
                while (end < counters->n_counters && label_sets_equal(&all[first].labels, &all[end].labels))
                        end++;
                json_append_ratios(array, all + first, end - first, caller);
        }
        return array;
}

/* NULL for a feature that is not a counter. */
static const char *counter_of(const StatusFeature *feature) {
        return g_str_has_prefix(feature->name, FEATURE_PREFIX) ? feature->name + strlen(FEATURE_PREFIX) :
                                                                 NULL;
}

/* For an event that has no rows. One that has may be from an earlier config. */
static int check_event(const char *event, Error *error) {
        g_autoptr(GPtrArray) features = status_features();
        g_autoptr(GString) known = g_string_new(NULL);

        FOREACH_POINTER (StatusFeature, feature, features) {
                const char *counter = counter_of(feature);

                if (!counter)
                        continue;
                if (g_str_equal(counter, event))
                        return 0;
                g_string_append_printf(known, " %s", counter);
        }
        return error_set(error, EINVAL, "\"%.100s\" is not counted; the counters are:%s", event, known->str);
}

/* event may be NULL. */
static json_object *unsupported_to_json(const char *event) {
        g_autoptr(GPtrArray) features = status_features();
        json_object *array = json_object_new_array();

        FOREACH_POINTER (StatusFeature, feature, features) {
                const char *counter = counter_of(feature);

                if (feature->reason && counter && (!event || g_str_equal(counter, event))) {
                        json_object *object = json_append(array, json_object_new_object());

                        json_set_string(object, "event", counter);
                        json_set_string(object, "reason", feature->reason);
                }
        }
        return array;
}

int serve_counters(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const Caller *caller = request_caller(request);
        const char *event = request_parameter(request, "event");
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Counters) counters = NULL;

        int r = request_selection(request, api->store, &selection, error);
        if (r < 0)
                return r;

        /* The route's own parameter: a restricted caller may name a counter, though not a sampled event. */
        if (event) {
                g_free(selection->event);
                selection->event = g_strdup(event);
        }
        if (!request_parameter(request, "limit") &&
            (!selection->by || g_strv_contains((const char *const *) selection->by, "cpu")))
                selection->limit = SIZE_MAX;

        r = query_counters(api->store, selection, &counters, error);
        if (r >= 0)
                r = reply_check_items(counters->n_counters, REPLY_ITEMS_MAX, error);
        if (r >= 0 && event && counters->n_counters == 0)
                r = check_event(event, error);
        if (r < 0)
                return r;

        json_object *reply = reply_object_new(caller);
        json_set_range(reply, &counters->extent);

        json_set(reply, "ratios", ratios_to_json(counters, caller));
        json_set(reply, "unsupported", unsupported_to_json(event));

        GString *text = json_list_begin(reply, "counters");
        FOREACH_ARRAY (counter, counters->counters, counters->n_counters)
                json_list_append(text, counter_to_json(counter, caller));
        return request_reply_json_text(request, json_list_end(text));
}
