/* perfctl diff */
#include "cli/command.h"
#include "cli/describe.h"

static void table_set_change(Table *table, json_object *change) {
        bool in_cores = json_get(change, "cores");
        int digits = in_cores ? 3 : 1;

        table_start_row(table);
        table_setf(table, in_cores ? "cores" : "a second", COLUMN_NUMBER, "%s%+.*f",
                   json_flag(change, "noise") ? "~" : "", digits,
                   json_number(change, in_cores ? "delta_cores" : "delta_rate"));
        table_setf(table, "base", COLUMN_NUMBER, "%.*f", digits,
                   json_number(change, in_cores ? "base_cores" : "base_rate"));
        table_setf(table, "now", COLUMN_NUMBER, "%.*f", digits,
                   json_number(change, in_cores ? "cores" : "rate"));
        table_setf(table, "share", COLUMN_NUMBER, "%s%+.1f%%", json_flag(change, "share_noise") ? "~" : "",
                   100 * json_number(change, "delta_share"));
}

static void table_set_stack(Table *table, json_object *frames) {
        g_autoptr(GString) stack = g_string_new(NULL);

        JSON_FOREACH (frame, frames)
                g_string_append_printf(stack, "%s%s", stack->len > 0 ? ";" : "",
                                       json_object_get_string(frame));
        table_set(table, "stack", COLUMN_PATH, stack->str);
}

static void print_diff(const Invocation *invocation, json_object *reply) {
        bool by_stack = query_get(invocation->settings, "stacks"), any_noise = false;
        g_autofree char *base = extent_describe(json_get(reply, "base"));
        g_autofree char *now = extent_describe(reply);
        g_autoptr(Table) table = table_new();

        JSON_FOREACH (change, json_get(reply, by_stack ? "stacks" : "functions")) {
                any_noise |= json_flag(change, "noise") || json_flag(change, "share_noise");
                table_set_change(table, change);
                if (by_stack)
                        table_set_stack(table, json_get(change, "frames"));
                else
                        table_set_function(table, change);
        }

        print_line(stdout, "Base  %s", base);
        print_line(stdout, "Now   %s", now);
        putchar('\n');
        table_print(table, stdout);
        if (any_noise)
                puts("\n~ is within sampling noise.");

        if (json_number(json_get(reply, "base"), "samples") <= 0) {
                fflush(stdout);
                print_line(stderr, "The base has no samples, so everything looks new.");
        }
        extent_print_caveats(reply);
}

static int run_diff(const Invocation *invocation, Error *error) {
        Query *query = invocation->query;

        if (!query_get(query, "base_from") && !query_get(query, "base_until") &&
            !query_get(query, "base_match"))
                return error_set(error, EINVAL,
                                 "say what to compare with: --base-from and --base-until for another time, "
                                 "or --base-match for other samples");

        if (!query_get(invocation->settings, "json")) {
                query_set_default(query, "limit", "20");
                query_set(query, "max_nodes", "1"); /* The tree is not shown. */
        }
        return command_show(invocation, "/diff", print_diff, error);
}

const Command command_diff = {
        .name = "diff",
        .summary = "What grew or shrank between two times or two selections",
        .example = "perfctl diff --container web --from -10m --base-from -70m",
        .options = OPTIONS_JSON | OPTIONS_RANGE | OPTIONS_SELECT | OPTIONS_STACKS | OPTIONS_LIMIT |
                   OPTIONS_DIFF,
        .run = run_diff,
};
