/* perfctl recorder */
#include <string.h>

#include "cli/describe.h"
#include "cli/output.h"

#define FRAMES_SHOWN 3

static const Format formats[] = {
        { "text", ENCODING_TABLES, { ".txt" } },
        { "json", ENCODING_JSON, { ".json" } },
        { "trace", ENCODING_JSON, { ".trace", ".trace.json" } },
};

/* To the microsecond, in the local zone. */
static char *event_time(json_object *event) {
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_string(event, "time") ?: "", NULL);
        g_autoptr(GDateTime) local = time ? g_date_time_to_local(time) : NULL;

        return local ? g_date_time_format(local, "%T.%f") : NULL;
}

/* The innermost frames of the program itself, which say more than the kernel's way to the event. */
static char *stack_summary(json_object *stack) {
        GString *text = g_string_new(NULL);
        size_t end = json_length(stack);

        while (end > 0 && g_strcmp0(json_string(json_item(stack, end - 1), "kind"), "kernel") == 0)
                end--;
        end = end > 0 ? end : json_length(stack);

        for (size_t n = 0; n < MIN(end, FRAMES_SHOWN); n++)
                g_string_append_printf(text, "%s%s", n > 0 ? " < " : "",
                                       json_string(json_item(stack, end - 1 - n), "name") ?: "");
        return g_string_free(text, false);
}

static void table_add_event(Table *table, json_object *event, bool whole_stack) {
        json_object *labels = json_get(event, "labels"), *stack = json_get(event, "stack");
        g_autofree char *time = event_time(event), *summary = whole_stack ? NULL : stack_summary(stack);

        table_start_row(table);
        table_set(table, "time", COLUMN_NUMBER, time);
        table_set(table, "cpu", COLUMN_NUMBER, json_string(event, "cpu"));
        table_set(table, "event", COLUMN_TEXT, json_string(event, "event"));
        table_set(table, "pid", COLUMN_NUMBER, json_string(event, "pid"));
        table_set(table, "comm", COLUMN_TEXT, json_string(labels, "comm"));
        table_set(table, "container", COLUMN_TEXT, json_string(labels, "container"));
        table_set(table, "stack", COLUMN_TEXT, summary);

        for (size_t i = whole_stack ? json_length(stack) : 0; i-- > 0;) {
                table_set(table, "stack", COLUMN_TEXT, json_string(json_item(stack, i), "name"));
                if (i > 0 || json_flag(event, "truncated"))
                        table_start_row(table);
                if (i == 0 && json_flag(event, "truncated"))
                        table_set(table, "stack", COLUMN_TEXT, "[truncated]");
        }
}

static int print_text(const Invocation *invocation, Error *error) {
        g_autoptr(Table) table = table_new();
        g_autoptr(json_object) reply = NULL;

        int r = client_get(invocation->client, "/recorder", invocation->query, &reply, error);
        if (r >= 0)
                r = output_open(invocation, error);
        if (r < 0)
                return r;

        JSON_FOREACH (event, json_get(reply, "events"))
                table_add_event(table, event, query_get(invocation->settings, "stacks"));
        table_print(table, stdout);

        if (json_length(json_get(reply, "events")) == 0)
                print_line(stderr, "No events. To keep some: perfctl probe add --record PROBE");
        return 0;
}

static int run_recorder(const Invocation *invocation, Error *error) {
        const Format *format;

        int r = output_choose_format(invocation, formats, G_N_ELEMENTS(formats), &format, error);
        if (r < 0)
                return r;
        if (format->encoding == ENCODING_TABLES)
                return print_text(invocation, error);

        query_set(invocation->query, "format", format->name);
        return output_relay(invocation, "/recorder", format, error);
}

const Command command_recorder = {
        .name = "recorder",
        .summary = "The flight recorder's newest events, or a trace for Perfetto\n"
                   "Formats: text, json, trace",
        .example = "perfctl recorder --container web -o web.trace",
        .options = OPTIONS_JSON | OPTIONS_SELECT | OPTIONS_STACKS | OPTIONS_LIMIT | OPTIONS_OUTPUT |
                   OPTIONS_RECORDER,
        .run = run_recorder,
};
