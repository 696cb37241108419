#include <string.h>

#include "cli/describe.h"

/* The collector is about a second behind, which is no gap. */
#define GAP_SECONDS_MIN 3

_printf_(1, 2) static Words words_format(const char *format, ...) {
        Words words;
        va_list arguments;

        va_start(arguments, format);
        g_vsnprintf(words.text, sizeof(words.text), format, arguments);
        va_end(arguments);
        return words;
}

Words count_words(double count) {
        g_autoptr(GString) digits = g_string_new(NULL);

        g_string_printf(digits, "%.0f", count);
        for (gssize i = (gssize) digits->len - 3; i > (count < 0); i -= 3)
                g_string_insert_c(digits, i, ',');
        return words_format("%s", digits->str);
}

Words duration_words(double seconds) {
        long whole = (long) seconds;

        if (whole >= 86400)
                return words_format("%ldd %02ldh", whole / 86400, whole / 3600 % 24);
        if (whole >= 3600)
                return words_format("%ldh %02ldm", whole / 3600, whole / 60 % 60);
        if (whole >= 100)
                return words_format("%ldm %02lds", whole / 60, whole % 60);
        if (seconds >= 0.9995 || seconds <= 0)
                return words_format("%.3gs", seconds);
        return words_format("%.3gms", seconds * 1000);
}

Words percent_words(double part, double whole) {
        return whole > 0 ? words_format("%.1f%%", 100 * part / whole) : words_format("-");
}

static GDateTime *time_parse(const char *rfc3339) {
        return g_date_time_new_from_iso8601(rfc3339 ?: "", NULL);
}

Words time_words(const char *rfc3339) {
        g_autoptr(GDateTime) time = time_parse(rfc3339);
        g_autoptr(GDateTime) local = time ? g_date_time_to_local(time) : NULL;
        g_autofree char *text = local ? g_date_time_format(local, "%F %T") : NULL;

        return words_format("%s", text ?: "-");
}

static double extent_seconds(json_object *extent) {
        g_autoptr(GDateTime) from = time_parse(json_string(extent, "from"));
        g_autoptr(GDateTime) until = time_parse(json_string(extent, "until"));

        return from && until ? (double) g_date_time_difference(until, from) / G_TIME_SPAN_SECOND : 0;
}

static Words value_words(json_object *amount) {
        double value = json_number(amount, "value");

        return g_strcmp0(json_string(amount, "unit"), "nanoseconds") == 0 ? duration_words(value / 1e9) :
                                                                            count_words(value);
}

char *extent_describe(json_object *extent) {
        Words from = time_words(json_string(extent, "from")),
              until = time_words(json_string(extent, "until"));
        size_t date_length = strlen("YYYY-MM-DD ");
        bool same_day = strncmp(from.text, until.text, date_length) == 0 && strlen(until.text) > date_length;
        GString *text = g_string_new(NULL);

        g_string_printf(text, "%s to %s", from.text, until.text + (same_day ? date_length : 0));
        if (json_get(extent, "cores"))
                g_string_append_printf(text, ": %.2f cores", json_number(extent, "cores"));
        else if (json_get(extent, "value"))
                g_string_append_printf(text, ": %s %s", value_words(extent).text,
                                       json_string(extent, "event") ?: "");
        if (json_get(extent, "samples"))
                g_string_append_printf(text, ", %s samples",
                                       count_words(json_number(extent, "samples")).text);
        return g_string_free(text, false);
}

void extent_print_caveats(json_object *extent) {
        double covered = json_number(extent, "covered_seconds"), length = extent_seconds(extent);

        fflush(stdout);
        if (covered <= 0)
                print_line(stderr, "perfd was not sampling in this range. `perfctl status` says how far "
                                   "back its data goes.");
        else if (json_get(extent, "samples") && json_number(extent, "samples") <= 0)
                print_line(stderr, "No samples match. Try a longer range (--from -1h), or `perfctl labels "
                                   "NAME` for a label's values.");
        else if (length - covered >= GAP_SECONDS_MIN)
                print_line(stderr, "perfd was sampling for %s of these %s.", duration_words(covered).text,
                           duration_words(length).text);

        if (json_number(extent, "lost") > 0)
                print_line(stderr, "%s samples were lost on this host. `perfctl status` says why.",
                           count_words(json_number(extent, "lost")).text);
        if (json_get(extent, "notice"))
                print_line(stderr, "%s", json_string(extent, "notice"));
        if (json_get(extent, "hint"))
                print_line(stderr, "%s", json_string(extent, "hint"));
}

/* In the unit of its functions' self and total. */
static double amount_weight(json_object *amount) {
        return json_number(amount, json_get(amount, "cores") ? "samples" : "value");
}

static void table_set_amount(Table *table, json_object *amount, json_object *extent) {
        const char *key = json_get(amount, "cores") ? "cpu_seconds" : "value";
        double samples = json_number(amount, "samples");

        if (json_get(amount, "cores"))
                table_setf(table, "cores", COLUMN_NUMBER, "%.3f", json_number(amount, "cores"));
        else
                table_set(table, "value", COLUMN_NUMBER, value_words(amount).text);
        table_set(table, "share", COLUMN_NUMBER,
                  percent_words(json_number(amount, key), json_number(extent, key)).text);
        table_set(table, "kernel", COLUMN_NUMBER,
                  percent_words(json_number(amount, "kernel_samples"), samples).text);
}

static void table_set_restraint(Table *table, json_object *group) {
        double limit = json_number(group, "limit_cores"),
               throttled = json_number(group, "throttled_seconds");

        table_set(table, "limit", COLUMN_NUMBER, limit > 0 ? words_format("%.2f", limit).text : NULL);
        table_set(table, "throttled", COLUMN_NUMBER, throttled > 0 ? duration_words(throttled).text : NULL);
}

void table_set_labels(Table *table, json_object *labels, char **by) {
        STRV_FOREACH (name, by) {
                bool is_path = g_str_equal(*name, "cgroup") || g_str_equal(*name, "exe");
                bool is_number = g_str_has_suffix(*name, "pid") || g_str_equal(*name, "cpu") ||
                                 g_str_equal(*name, "uid");
                const char *absent = g_str_equal(*name, "container") ? "(host)" : "-";

                table_set(table, *name,
                          is_number ? COLUMN_NUMBER :
                          is_path   ? COLUMN_PATH :
                                      COLUMN_TEXT,
                          json_string(labels, *name) ?: absent);
        }
        if (g_strv_contains((const char *const *) by, "pid"))
                table_set(table, "comm", COLUMN_TEXT, json_string(labels, "comm"));
        table_set(table, "container", COLUMN_TEXT, json_string(labels, "container"));
        table_set(table, "pod", COLUMN_TEXT, json_string(labels, "pod"));
}

static char *function_describe(json_object *function) {
        g_autofree char *line = json_get(function, "line") ?
                                        g_strdup_printf(" (%s:%s)", json_string(function, "source") ?: "",
                                                        json_string(function, "line")) :
                                        NULL;
        bool in_kernel = g_strcmp0(json_string(function, "kind"), "kernel") == 0;

        return g_strconcat(json_string(function, "name") ?: "", in_kernel ? " [k]" : "", line, NULL);
}

void table_set_function(Table *table, json_object *function) {
        g_autofree char *name = function_describe(function);

        table_set(table, "function", COLUMN_TEXT, name);
        table_set(table, "file", COLUMN_TEXT, json_string(function, "file"));
}

Table *functions_table(json_object *group) {
        Table *table = table_new();
        double whole = amount_weight(group);

        JSON_FOREACH (function, json_get(group, "functions")) {
                double self = json_number(function, "self");

                table_start_row(table);
                table_set(table, "self", COLUMN_NUMBER, percent_words(self, whole).text);
                table_set(table, "total", COLUMN_NUMBER,
                          percent_words(json_number(function, "total"), whole).text);
                if (json_get(group, "cores") && whole > 0)
                        table_setf(table, "cores", COLUMN_NUMBER, "%.3f",
                                   json_number(group, "cores") * self / whole);
                table_set_function(table, function);
        }
        return table;
}

static void table_set_busiest(Table *table, json_object *group, size_t rank) {
        json_object *process = json_item(json_get(group, "processes"), rank);
        json_object *function = json_item(json_get(group, "functions"), rank);
        bool is_one_program = json_get(json_get(group, "labels"), "comm");

        table_set(table, "top process", COLUMN_TEXT, is_one_program ? NULL : json_string(process, "comm"));
        if (!function)
                return;

        g_autofree char *name = function_describe(function);
        table_setf(table, "top function", COLUMN_TEXT, "%3.0f%% %s",
                   100 * json_number(function, "self") / MAX(amount_weight(group), 1), name);
}

Table *groups_table(json_object *reply, char **by) {
        Table *table = table_new();
        json_object *other = json_get(reply, "other");

        JSON_FOREACH (group, json_get(reply, "groups")) {
                table_start_row(table);
                table_set_amount(table, group, reply);
                table_set_restraint(table, group);
                table_set_labels(table, json_get(group, "labels"), by);
                table_set_busiest(table, group, 0);

                for (size_t rank = 1; rank < json_length(json_get(group, "functions")); rank++) {
                        table_start_row(table);
                        table_set_busiest(table, group, rank);
                }
        }

        if (other && by[0]) {
                table_start_row(table);
                table_set_amount(table, other, reply);
                table_setf(table, by[0], COLUMN_TEXT, "(%.0f more)", json_number(other, "groups"));
        }

        if (json_get(json_item(json_get(reply, "groups"), 0), "functions"))
                table_make_optional(table, "top process");
        table_make_optional(table, "share");
        table_make_optional(table, "kernel");
        return table;
}
