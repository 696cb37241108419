#include <inttypes.h>

#include "cli/describe.h"
#include "cli/top-model.h"
#include "common/parse.h"

#define ROWS_MAX "500"

static const char *const outer_groupings[] = { "container", "unit", "cgroup", "pod", NULL };
static const char *const inner_groupings[] = { "pid", "comm", "thread", NULL };

static void level_free(void *p) {
        Level *level = p;

        query_free(level->query);
        g_free(level->by);
        g_free(level->title);
        json_object_put(level->reply);
        g_free(level);
}

static Level *top_push(Top *top, const Query *query, const char *by) {
        Level *level = g_new(Level, 1);

        *level = (Level){ query_copy(query), g_strdup(by) };
        g_ptr_array_add(top->levels, level);
        return level;
}

Top *top_new(Client *client, const Query *query, nsec_t window) {
        Top *top = g_new(Top, 1);
        const char *by = query_get(query, "by");

        *top = (Top){ client, g_ptr_array_new_with_free_func(level_free), window, by };
        top_push(top, query, by ?: outer_groupings[0])->title = g_strdup("all");
        return top;
}

void top_free(Top *top) {
        g_ptr_array_unref(top->levels);
        g_free(top);
}

Level *top_level(const Top *top) {
        return top->levels->pdata[top->levels->len - 1];
}

static json_object *level_rows(const Level *level) {
        json_object *groups = json_get(level->reply, "groups");

        return level->by ? groups : json_get(json_item(groups, 0), "functions");
}

size_t level_count_rows(const Level *level) {
        return json_length(level_rows(level));
}

static void level_set_grouping(Level *level, const char *by) {
        g_free(level->by);
        level->by = g_strdup(by);
        g_clear_pointer(&level->reply, json_object_put);
        level->cursor = 0;
}

static void level_take_reply(Level *level, json_object *reply) {
        g_autoptr(json_object) earlier = level->reply;
        const char *key = level->by ? "labels" : "name";
        json_object *chosen = json_get(json_item(level_rows(level), level->cursor), key);

        level->reply = reply;
        level->cursor = MIN(level->cursor, MAX(level_count_rows(level), 1) - 1);
        JSON_FOREACH (row, level_rows(level))
                if (chosen && json_object_equal(json_get(row, key), chosen))
                        level->cursor = row_index;
}

static int level_refresh(Level *level, const Top *top, Error *error) {
        g_autofree char *from = g_strdup_printf("-%" PRIi64 "s", top->window / NSEC_PER_SEC);
        json_object *reply;

        query_set(level->query, "from", from);
        query_set(level->query, "by", level->by ?: "");
        query_set(level->query, "top", level->by ? "1" : ROWS_MAX);
        query_set(level->query, "limit", ROWS_MAX);

        int r = client_get(top->client, "/samples", level->query, &reply, error);
        if (r < 0)
                return r;

        level_take_reply(level, reply);
        return 0;
}

static bool level_has_only_host(const Level *level) {
        return level_count_rows(level) == 1 &&
               !json_get(json_get(json_item(level_rows(level), 0), "labels"), "container");
}

int top_refresh(Top *top, Error *error) {
        Level *level = top_level(top);

        int r = level_refresh(level, top, error);
        if (r < 0 || top->grouping_chosen || level_count_rows(level) == 0)
                return r;

        /* Without containers, one row for the whole host would say nothing. */
        top->grouping_chosen = true;
        if (!level_has_only_host(level))
                return 0;
        level_set_grouping(level, "cgroup");
        return level_refresh(level, top, error);
}

void top_enter(Top *top, bool skip_to_functions) {
        const Level *outer = top_level(top);
        json_object *labels = json_get(json_item(level_rows(outer), outer->cursor), "labels");

        if (!labels)
                return;

        g_auto(GStrv) by = parse_list(outer->by);
        bool shows_processes = top->levels->len > 1 || json_get(labels, "comm");
        Level *inner = top_push(top, outer->query,
                                skip_to_functions || shows_processes ? NULL : inner_groupings[0]);
        GString *title = g_string_new(NULL);

        STRV_FOREACH (name, by) {
                bool is_container = g_str_equal(*name, "container");
                const char *key = is_container ? "container_id" : *name; /* Names need not be unique. */

                query_require_label(inner->query, key, json_string(labels, key));
                g_string_append_printf(title, "%s ",
                                       json_string(labels, *name) ?:
                                               is_container       ? "(host)" :
                                                                    "-");
                if (g_str_equal(*name, "pod"))
                        query_require_label(inner->query, "k8s_namespace",
                                            json_string(labels, "k8s_namespace"));
                if (g_str_equal(*name, "pid"))
                        g_string_append_printf(title, "%s ", json_string(labels, "comm") ?: "");
        }
        inner->title = g_strchomp(g_string_free(title, false));
}

void top_leave(Top *top) {
        if (top->levels->len > 1)
                g_ptr_array_set_size(top->levels, (int) top->levels->len - 1);
}

void top_regroup(Top *top) {
        const char *const *groupings = top->levels->len == 1 ? outer_groupings : inner_groupings;
        const char *next = groupings[0];
        Level *level = top_level(top);

        if (!level->by)
                return;

        STRV_FOREACH (grouping, groupings)
                if (g_str_equal(*grouping, level->by) && grouping[1])
                        next = grouping[1];
        level_set_grouping(level, next);
        top->grouping_chosen = true;
}

Table *level_table(const Level *level) {
        if (!level->by)
                return functions_table(json_item(json_get(level->reply, "groups"), 0));

        g_auto(GStrv) by = parse_list(level->by);
        return groups_table(level->reply, by);
}
