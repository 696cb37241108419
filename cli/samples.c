/* perfctl samples, and what there is to select them by: perfctl labels and perfctl events. */
#include "cli/command.h"
#include "cli/describe.h"
#include "common/parse.h"

static void print_samples(const Invocation *invocation, json_object *reply) {
        g_auto(GStrv) by = parse_list(query_get(invocation->query, "by") ?: "cgroup");
        g_autoptr(Table) table = groups_table(reply, by);

        command_print_heading(reply);
        table_print(table, stdout);
        extent_print_caveats(reply);
}

static int run_samples(const Invocation *invocation, Error *error) {
        query_set(invocation->query, "top", query_get(invocation->settings, "top"));
        if (!query_get(invocation->settings, "json")) {
                query_set_default(invocation->query, "top", "1");
                query_set_default(invocation->query, "limit", "20");
        }
        return command_show(invocation, "/samples", print_samples, error);
}

const Command command_samples = {
        .name = "samples",
        .summary = "Who used the CPU: by cgroup, or by any other label",
        .example = "perfctl samples --container web --by pid --from -10m --top 3",
        .options = OPTIONS_JSON | OPTIONS_RANGE | OPTIONS_WAIT | OPTIONS_SELECT | OPTIONS_STACKS |
                   OPTIONS_GROUP | OPTIONS_LIMIT | OPTIONS_TOP,
        .run = run_samples,
};

static void print_labels(const Invocation *invocation, json_object *reply) {
        JSON_FOREACH (item, json_get(reply, "values") ?: json_get(reply, "labels"))
                print_line(stdout, "%s", json_object_get_string(item));
}

static int run_labels(const Invocation *invocation, Error *error) {
        g_autoptr(GString) path = g_string_new("/labels");

        if (invocation->arguments->len > 0)
                g_string_append_uri_escaped(g_string_append_c(path, '/'), invocation->arguments->pdata[0],
                                            NULL, false);
        return command_show(invocation, path->str, print_labels, error);
}

const Command command_labels = {
        .name = "labels",
        .arguments = " [LABEL]",
        .summary = "The labels, or the values that one of them has",
        .example = "perfctl labels container --from -1h",
        .options = OPTIONS_JSON | OPTIONS_RANGE | OPTIONS_SELECT,
        .arguments_max = 1,
        .run = run_labels,
};

static void print_events(const Invocation *invocation, json_object *reply) {
        JSON_FOREACH (event, json_get(reply, "events"))
                print_line(stdout, "%s", json_string(event, "name") ?: "");
}

static int run_events(const Invocation *invocation, Error *error) {
        return command_show(invocation, "/events", print_events, error);
}

const Command command_events = {
        .name = "events",
        .summary = "The events that --event can name",
        .options = OPTIONS_JSON,
        .run = run_events,
};
