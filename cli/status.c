/* perfctl status and perfctl token */
#include <string.h>

#include "cli/command.h"
#include "cli/describe.h"

#define NAME_WIDTH 12
#define LINE_WIDTH 80

/* A name, then items that wrap under the first. */
typedef struct Paragraph {
        const char *name;
        GString *line;
} Paragraph;

static void paragraph_flush(Paragraph *paragraph) {
        if (paragraph->line->len > 0)
                print_line(stdout, "%-*s %s", NAME_WIDTH, paragraph->name, paragraph->line->str);
        paragraph->name = "";
        g_string_truncate(paragraph->line, 0);
}

static void paragraph_add(Paragraph *paragraph, const char *item) {
        if (paragraph->line->len > 0) {
                g_string_append_c(paragraph->line, ',');
                if (NAME_WIDTH + paragraph->line->len + strlen(item) + 3 > LINE_WIDTH)
                        paragraph_flush(paragraph);
                else
                        g_string_append_c(paragraph->line, ' ');
        }
        g_string_append(paragraph->line, item);
}

static void paragraph_end(Paragraph *paragraph) {
        paragraph_flush(paragraph);
        g_string_free(paragraph->line, true);
}

static char *size_describe(json_object *bytes) {
        return g_format_size_full(json_object_get_uint64(bytes), G_FORMAT_SIZE_IEC_UNITS);
}

static void print_summary(json_object *status) {
        json_object *cost = json_get(status, "cost");
        g_autofree char *memory = size_describe(json_get(cost, "memory_bytes"));

        print_line(stdout, "perfd %s on %s, Linux %s, %.0f CPUs", json_string(status, "version") ?: "",
                   json_string(status, "host") ?: "", json_string(status, "kernel") ?: "",
                   json_number(status, "cpus"));
        putchar('\n');
        print_line(stdout, "%-*s %s at %.0f Hz, up %s", NAME_WIDTH, "state",
                   json_flag(status, "sampling") ? "sampling" : "NOT SAMPLING",
                   json_number(status, "frequency"),
                   duration_words(json_number(status, "uptime_seconds")).text);
        print_line(stdout, "%-*s %s", NAME_WIDTH, "data since",
                   time_words(json_string(status, "oldest")).text);
        print_line(stdout, "%-*s %.3f%% of a core, %s", NAME_WIDTH, "cost", 100 * json_number(cost, "cores"),
                   memory);
        print_line(stdout, "%-*s %s", NAME_WIDTH, "your access", json_string(status, "access") ?: "");
}

static void print_features(json_object *features) {
        Paragraph on = { "on", g_string_new(NULL) };
        const char *name = "off";

        JSON_FOREACH_MEMBER (feature, features)
                if (json_flag(lh_entry_v(feature), "enabled"))
                        paragraph_add(&on, lh_entry_k(feature));
        paragraph_end(&on);

        JSON_FOREACH_MEMBER (feature, features) {
                const char *reason = json_string(lh_entry_v(feature), "reason");

                if (json_flag(lh_entry_v(feature), "enabled"))
                        continue;
                print_line(stdout, "%-*s %s%s%s", NAME_WIDTH, name, (const char *) lh_entry_k(feature),
                           reason ? ": " : "", reason ?: "");
                name = "";
        }
}

static void print_figures(const char *section, json_object *figures) {
        Paragraph paragraph = { section, g_string_new(NULL) };

        JSON_FOREACH_MEMBER (figure, figures) {
                const char *name = lh_entry_k(figure);
                g_autofree char *value =
                        g_str_has_suffix(name, "bytes") ?
                                size_describe(lh_entry_v(figure)) :
                                g_strdup(count_words(json_object_get_double(lh_entry_v(figure))).text);
                g_autofree char *item = g_strjoin(" ", name, value, NULL);

                paragraph_add(&paragraph, item);
        }
        paragraph_end(&paragraph);
}

static void print_status(json_object *status) {
        print_summary(status);
        putchar('\n');
        print_features(json_get(status, "features"));
        putchar('\n');
        JSON_FOREACH_MEMBER (section, status)
                if (!g_str_equal(lh_entry_k(section), "features") &&
                    !g_str_equal(lh_entry_k(section), "cost"))
                        print_figures(lh_entry_k(section), lh_entry_v(section));
}

static int run_status(const Invocation *invocation, Error *error) {
        g_autoptr(json_object) status = NULL;

        int r = client_get(invocation->client, "/status", NULL, &status, error);
        if (r < 0)
                return r;

        if (query_get(invocation->settings, "json"))
                command_print_json(status);
        else
                print_status(status);

        if (!json_flag(status, "sampling"))
                return error_set(error, ECONNREFUSED, "perfd is not sampling. See: journalctl -u perfd");
        return 0;
}

const Command command_status = {
        .name = "status",
        .summary = "What works, what was lost, and what perfd costs",
        .options = OPTIONS_JSON,
        .run = run_status,
};

static void print_token(const Invocation *invocation, json_object *reply) {
        print_line(stdout, "%s", json_string(reply, "token") ?: "");
}

static int run_token(const Invocation *invocation, Error *error) {
        return command_show(invocation, "/token", print_token, error);
}

const Command command_token = {
        .name = "token",
        .summary = "The token that Grafana and other hosts need (root only)",
        .example = "curl -H \"Authorization: Bearer $(sudo perfctl token)\" localhost:9100/samples",
        .options = OPTIONS_JSON,
        .run = run_token,
};
