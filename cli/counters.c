/* perfctl counters */
#include "cli/command.h"
#include "cli/describe.h"
#include "common/parse.h"

static const struct {
        const char *key, *title;
        double scale;
        const char *unit;
} ratios[] = {
        { "ipc", "ipc", 1, "" },
        { "cache_miss_rate", "cache miss", 100, "%" },
        { "branch_miss_rate", "branch miss", 100, "%" },
        { "cache_mpki", "cache mpki", 1, "" },
        { "branch_mpki", "branch mpki", 1, "" },
};

static bool same_group(json_object *a, json_object *b) {
        return json_object_equal(json_get(a, "labels"), json_get(b, "labels")) &&
               json_object_equal(json_get(a, "ids"), json_get(b, "ids"));
}

static bool has_no_labels(json_object *group) {
        return group && !json_first_member(json_get(group, "labels"));
}

/* Marks each group's first counter, and those that sum the groups past the limit. That sum has no labels,
 * but nor has the host among containers: only its place tells them apart. */
static void mark_groups(json_object *reply, uint64_t limit) {
        g_autoptr(GHashTable) events = g_hash_table_new(g_str_hash, g_str_equal);
        json_object *ratio_groups = json_get(reply, "ratios"), *previous = NULL;
        json_object *last_ratios = json_item(ratio_groups, json_length(ratio_groups) - 1);
        uint64_t n_groups = 0;

        JSON_FOREACH (counter, json_get(reply, "counters")) {
                const char *event = json_string(counter, "event");

                if (!event)
                        continue;
                if (!previous || !same_group(previous, counter) || g_hash_table_contains(events, event)) {
                        g_hash_table_remove_all(events);
                        json_object_object_add(counter, "first", json_object_new_boolean(true));
                        n_groups++;
                }
                json_object_object_add(counter, "rest",
                                       json_object_new_boolean(n_groups > limit && has_no_labels(counter)));
                g_hash_table_add(events, (char *) event);
                previous = counter;
        }
        if (json_flag(previous, "rest") && has_no_labels(last_ratios) &&
            json_object_is_type(last_ratios, json_type_object))
                json_object_object_add(last_ratios, "rest", json_object_new_boolean(true));
}

static bool counter_is_scaled(json_object *counter) {
        return json_number(counter, "running_ns") < json_number(counter, "enabled_ns");
}

static void table_start_group(Table *table, json_object *group, char **by) {
        table_start_row(table);
        if (by[0] && json_flag(group, "rest"))
                table_set(table, by[0], COLUMN_TEXT, "(rest)");
        else
                table_set_labels(table, json_get(group, "labels"), by);
}

static Table *values_table(json_object *counters, char **by) {
        Table *table = table_new();

        JSON_FOREACH (counter, counters) {
                const char *event = json_string(counter, "event") ?: "";

                if (json_flag(counter, "first"))
                        table_start_group(table, counter, by);

                if (json_get(counter, "value"))
                        table_setf(table, event, COLUMN_NUMBER, "%s%s%s",
                                   json_flag(counter, "estimated") ? "~" : "",
                                   count_words(json_number(counter, "value")).text,
                                   counter_is_scaled(counter) ? "*" : "");
                else
                        table_set(table, event, COLUMN_NUMBER, "not counted");
        }
        return table;
}

static void print_ratios(json_object *groups, char **by) {
        g_autoptr(Table) table = table_new();

        JSON_FOREACH (group, groups) {
                table_start_group(table, group, by);
                FOREACH_ARRAY (ratio, ratios, G_N_ELEMENTS(ratios))
                        if (json_get(group, ratio->key))
                                table_setf(table, ratio->title, COLUMN_NUMBER, "%.2f%s",
                                           ratio->scale * json_number(group, ratio->key), ratio->unit);
        }
        if (json_length(groups) > 0)
                putchar('\n');
        table_print(table, stdout);
}

static void print_marks(json_object *counters, char **by) {
        g_autoptr(Table) scaled = table_new();
        bool any_scaled = false, any_estimated = false;

        JSON_FOREACH (counter, counters) {
                any_estimated |= json_flag(counter, "estimated");
                if (!counter_is_scaled(counter))
                        continue;

                any_scaled = true;
                table_start_group(scaled, counter, by);
                table_set(scaled, "event", COLUMN_TEXT, json_string(counter, "event"));
                table_set(scaled, "raw", COLUMN_NUMBER, count_words(json_number(counter, "raw")).text);
                table_set(
                        scaled, "running", COLUMN_NUMBER,
                        percent_words(json_number(counter, "running_ns"), json_number(counter, "enabled_ns"))
                                .text);
                table_set(scaled, "scaled", COLUMN_NUMBER,
                          json_get(counter, "value") ? count_words(json_number(counter, "value")).text :
                                                       "-");
        }

        if (any_estimated)
                puts("\n~ is estimated from samples.");
        if (any_scaled)
                puts("\n* is scaled up, since the counter ran for part of the time:");
        table_print(scaled, stdout);
}

/* Without the event's own name, so that equal reasons can be merged. */
static GString *reason_of(json_object *item) {
        GString *reason = g_string_new(json_string(item, "reason"));
        g_autofree char *refusal = g_strconcat("refuses ", json_string(item, "event"), NULL);

        g_string_replace(reason, refusal, "refuses it", 1);
        return reason;
}

/* A machine with no PMU lacks them all for one reason. */
static void print_unsupported(json_object *unsupported) {
        g_autoptr(GString) events = g_string_new(NULL);

        JSON_FOREACH (item, unsupported) {
                g_autoptr(GString) reason = reason_of(item),
                                   next = reason_of(json_item(unsupported, item_index + 1));

                g_string_append_printf(events, "%s%s", events->len > 0 ? ", " : "",
                                       json_string(item, "event") ?: "");
                if (!g_string_equal(reason, next)) {
                        putchar('\n');
                        print_line(stdout, "Not supported: %s: %s", events->str, reason->str);
                        g_string_truncate(events, 0);
                }
        }
}

static void print_counters(const Invocation *invocation, json_object *reply) {
        g_auto(GStrv) by = parse_list(query_get(invocation->query, "by") ?: "cpu");

        mark_groups(reply, g_ascii_strtoull(query_get(invocation->query, "limit") ?: "100", NULL, 10));
        g_autoptr(Table) values = values_table(json_get(reply, "counters"), by);

        command_print_heading(reply);
        table_print(values, stdout);
        print_ratios(json_get(reply, "ratios"), by);
        print_marks(json_get(reply, "counters"), by);
        print_unsupported(json_get(reply, "unsupported"));
        extent_print_caveats(reply);
}

static int run_counters(const Invocation *invocation, Error *error) {
        return command_show(invocation, "/counters", print_counters, error);
}

const Command command_counters = {
        .name = "counters",
        .summary = "Context switches, faults, cycles and IPC, by CPU or by cgroup",
        .example = "perfctl counters --by container --seconds 10",
        .options =
                OPTIONS_JSON | OPTIONS_RANGE | OPTIONS_WAIT | OPTIONS_SELECT | OPTIONS_GROUP | OPTIONS_LIMIT,
        .run = run_counters,
};
