#include "daemon/api/metrics/exposition.h"
#include "daemon/api/encode/number.h"

void exposition_add_family(GString *text, const char *name, const char *help) {
        g_string_append_printf(text, "# HELP perfd_%s %s\n# TYPE perfd_%s %s\n", name, help, name,
                               g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

void exposition_add_value(GString *text, const char *name, const char *labels, double value) {
        g_string_append(g_string_append(text, "perfd_"), name);
        if (labels && *labels)
                g_string_append_c(g_string_append(g_string_append_c(text, '{'), labels), '}');

        string_append_decimal(g_string_append_c(text, ' '), value);
        g_string_append_c(text, '\n');
}

void exposition_add_label(GString *labels, const char *name, const char *value) {
        if (!value)
                return;

        g_string_append(g_string_append(g_string_append(labels, labels->len > 0 ? "," : ""), name), "=\"");
        for (const char *c = value; *c; c++) {
                if (strchr("\\\"\n", *c))
                        g_string_append_c(labels, '\\');
                g_string_append_c(labels, *c == '\n' ? 'n' : *c);
        }
        g_string_append_c(labels, '"');
}
