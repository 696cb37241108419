/* perfctl probe */
#include <string.h>

#include "cli/command.h"
#include "cli/describe.h"
#include "common/parse.h"

static void print_probes(const Invocation *invocation, json_object *reply) {
        g_autoptr(Table) table = table_new();

        JSON_FOREACH (probe, json_get(reply, "probes")) {
                const char *expires = json_string(probe, "expires");

                table_start_row(table);
                table_set(table, "name", COLUMN_TEXT, json_string(probe, "name"));
                table_set(table, "count", COLUMN_NUMBER, count_words(json_number(probe, "count")).text);
                table_setf(table, "state", COLUMN_TEXT, "%s%s", json_string(probe, "state") ?: "",
                           json_flag(probe, "record") ? ", recorded" : "");
                table_set(table, "expires", COLUMN_TEXT, expires ? time_words(expires).text : "never");
                table_set(table, "probe", COLUMN_PATH, json_string(probe, "probe"));
                table_set(table, "cgroup", COLUMN_PATH, json_string(probe, "cgroup"));
        }
        table_print(table, stdout);

        fflush(stdout);
        JSON_FOREACH (probe, json_get(reply, "probes"))
                if (json_string(probe, "reason"))
                        print_line(stderr, "%s is waiting: %s", json_string(probe, "name") ?: "",
                                   json_string(probe, "reason"));
        if (json_length(json_get(reply, "probes")) == 0)
                print_line(stderr, "There are no probes. See: perfctl probe --help");
}

static void add_text(json_object *object, const char *key, const char *text) {
        if (text)
                json_object_object_add(object, key, json_object_new_string(text));
}

/* word is [NAME=]PROBE. */
static json_object *probe_from_word(const Invocation *invocation, const char *word, nsec_t lifetime) {
        size_t length = strcspn(word, "=:");
        g_autofree char *name = word[length] == '=' ? g_strndup(word, length) : NULL;
        json_object *probe = json_object_new_object();

        add_text(probe, "name", name);
        add_text(probe, "probe", name ? word + length + 1 : word);
        add_text(probe, "cgroup", query_get(invocation->settings, "cgroup"));
        if (query_get(invocation->settings, "record"))
                json_object_object_add(probe, "record", json_object_new_boolean(true));
        if (lifetime > 0)
                json_object_object_add(probe, "seconds", json_object_new_int64(lifetime / NSEC_PER_SEC));
        return probe;
}

static int add_probes(const Invocation *invocation, char **words, size_t n, Error *error) {
        const char *duration = query_get(invocation->settings, "for");
        g_autoptr(json_object) body = json_object_new_array(), reply = NULL;
        nsec_t lifetime = 0;

        if (duration && (parse_duration(duration, &lifetime) < 0 || lifetime < NSEC_PER_SEC))
                return error_set(error, EINVAL,
                                 "--for takes a time of a second or more, such as 90s or 2h, not \"%s\"",
                                 duration);

        FOREACH_ARRAY (word, words, n)
                json_object_array_add(body, probe_from_word(invocation, *word, lifetime));

        int r = client_call_json(invocation->client,
                                 (Call){ "POST", "/probes", .body = body, .refusal = &reply }, &reply,
                                 error);
        if (reply && query_get(invocation->settings, "json"))
                command_print_json(reply);
        else if (json_length(json_get(reply, "probes")) > 0)
                print_probes(invocation, reply);
        return r;
}

static int remove_probes(const Invocation *invocation, char **names, size_t n, Error *error) {
        int r = 0;

        query_set(invocation->query, "cgroup", query_get(invocation->settings, "cgroup"));
        FOREACH_ARRAY (name, names, n) {
                g_autofree char *escaped = g_uri_escape_string(*name, NULL, false);
                g_autofree char *path = g_strconcat("/probes/", escaped, NULL);
                g_autoptr(GString) body = NULL;

                r = client_call(invocation->client, (Call){ "DELETE", path, invocation->query }, &body, error) ?:
                            r;
        }
        return r;
}

static int run_probe(const Invocation *invocation, Error *error) {
        char **words = (char **) invocation->arguments->pdata;
        size_t n = invocation->arguments->len;
        const char *verb = n > 0 ? words[0] : "list";

        if (g_str_equal(verb, "add") && n > 1)
                return add_probes(invocation, words + 1, n - 1, error);
        if (query_get(invocation->settings, "for") || query_get(invocation->settings, "record"))
                return error_set(error, EINVAL,
                                 "--for and --record go with: perfctl probe add [NAME=]PROBE...");
        if (g_str_equal(verb, "remove") && n > 1)
                return remove_probes(invocation, words + 1, n - 1, error);
        if (g_str_equal(verb, "list") && n <= 1 && !query_get(invocation->settings, "cgroup"))
                return command_show(invocation, "/probes", print_probes, error);
        return error_set(
                error, EINVAL,
                "probe takes list, add [NAME=]PROBE... or remove NAME... See: perfctl probe --help");
}

const Command command_probe = {
        .name = "probe",
        .arguments = " [list | add [NAME=]PROBE... | remove NAME...]",
        .summary =
                "Count the calls of a function, and sample their stacks\n"
                "A PROBE is uprobe:/PATH:SYMBOL, uretprobe:/PATH:SYMBOL, kprobe:SYMBOL, kretprobe:SYMBOL,\n"
                "tracepoint:GROUP:NAME, function:GLOB, or an event such as page-faults.\n"
                "Its stacks are then in: perfctl profile --event NAME",
        .example =
                "perfctl probe add queries=uprobe:/usr/bin/db:run_query --cgroup /system.slice/db.service",
        .options = OPTIONS_JSON | OPTIONS_PROBE,
        .arguments_max = SIZE_MAX,
        .run = run_probe,
};
