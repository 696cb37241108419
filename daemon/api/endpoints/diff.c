/* /diff */
#include "daemon/api/encode/flame.h"
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"

/* The lists of changes are held as objects, at some 4 KiB an item. */
#define DIFF_ITEMS_MAX 40000
#define FRAMES_AN_ITEM 32

static void json_set_change(json_object *object, const Diff *diff, const Change *change) {
        bool in_cores = strcmp(diff->extent.unit, "nanoseconds") == 0;

        json_set_count(object, "samples", change->now.samples);
        json_set_count(object, "base_samples", change->base.samples);
        json_set_number(object, in_cores ? "cores" : "rate", change->rate);
        json_set_number(object, in_cores ? "base_cores" : "base_rate", change->base_rate);
        json_set_number(object, in_cores ? "delta_cores" : "delta_rate", change->rate - change->base_rate);
        json_set_number(object, "share", change->share);
        json_set_number(object, "base_share", change->base_share);
        json_set_number(object, "delta_share", change->share - change->base_share);
        json_set_bool(object, "noise", change->rate_is_noise);
        json_set_bool(object, "share_noise", change->share_is_noise);
}

static json_object *functions_to_json(const Diff *diff) {
        json_object *array = json_object_new_array();

        FOREACH_ARRAY (function, diff->functions, diff->n_functions) {
                json_object *object = json_append(array, json_object_new_object());

                json_set_function(object, function->frame);
                json_set_change(object, diff, &function->self);
                json_set_change(json_set(object, "total", json_object_new_object()), diff, &function->total);
        }
        return array;
}

static json_object *stacks_to_json(const Diff *diff) {
        json_object *array = json_object_new_array();

        FOREACH_ARRAY (stack, diff->stacks, diff->n_stacks) {
                json_object *object = json_append(array, json_object_new_object());
                json_object *frames = json_set(object, "frames", json_object_new_array());

                FOREACH_ARRAY (frame, stack->frames, stack->n_frames)
                        json_append(frames, json_object_new_string((*frame)->name));
                json_set_change(object, diff, &stack->change);
        }
        return array;
}

int serve_diff(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        g_autoptr(GArray) parameters = request_selection_parameters(request);
        g_autoptr(Selection) selection = NULL, base = NULL;
        g_autoptr(Diff) diff = NULL;
        uint64_t max_nodes = FLAME_NODES_DEFAULT;

        int r = request_parameter_unsigned(request, "max_nodes", 0, UINT32_MAX, &max_nodes, error);
        if (r >= 0)
                r = selection_parse_pair(api->store, (const Parameter *) parameters->data, parameters->len,
                                         clock_now(CLOCK_REALTIME), &selection, &base, error);
        if (r >= 0)
                r = query_diff(api->store, selection, base, max_nodes, &diff, error);
        if (r < 0)
                return r;

        size_t n_items = diff->n_functions + diff->n_stacks;
        FOREACH_ARRAY (stack, diff->stacks, diff->n_stacks)
                n_items += stack->n_frames / FRAMES_AN_ITEM;
        r = reply_check_items(n_items, DIFF_ITEMS_MAX, error);
        if (r < 0)
                return r;

        json_object *reply = reply_object_new(request_caller(request));
        json_set_extent(reply, &diff->extent);
        json_set_string(reply, "unit", diff->extent.unit);
        json_set_extent(json_set(reply, "base", json_object_new_object()), &diff->base_extent);
        json_set_change(json_set(reply, "total", json_object_new_object()), diff, &diff->total);
        json_set(reply, "functions", functions_to_json(diff));
        json_set(reply, "stacks", stacks_to_json(diff));

        return request_reply_stream(request, "application/json",
                                    rows_to_stream(row_writer_of_diff(g_steal_pointer(&diff), reply)));
}
