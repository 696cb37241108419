#include "daemon/containers/names.h"

/* Kubernetes draws random suffixes from an alphabet without vowels, and spells a template's hash, a decimal
 * number, with ten of its letters. */
#define POD_SUFFIX "[bcdfghjklmnpqrstvwxz2456789]{5}"
#define TEMPLATE_HASH_DIGIT "[4-9bcdf]"

GMatchInfo *name_match(const char *pattern, const char *text) {
        static GHashTable *compiled; /* by the pattern's address */

        if (!compiled)
                compiled = g_hash_table_new(NULL, NULL);

        GRegex *regex = g_hash_table_lookup(compiled, pattern);
        if (!regex) {
                regex = g_regex_new(pattern, G_REGEX_DOLLAR_ENDONLY, 0, NULL);
                g_hash_table_insert(compiled, (void *) pattern, regex);
        }

        g_autoptr(GMatchInfo) match = NULL;
        return g_regex_match(regex, text, 0, &match) ? g_steal_pointer(&match) : NULL;
}

char *name_capture(const char *pattern, const char *text) {
        g_autoptr(GMatchInfo) match = name_match(pattern, text);

        return match ? g_match_info_fetch(match, 1) : NULL;
}

char *unit_unescape(const char *name) {
        g_autoptr(GString) plain = g_string_new(NULL);

        for (const char *p = name; *p; p++)
                if (g_str_has_prefix(p, "\\x") && g_ascii_isxdigit(p[2]) && g_ascii_isxdigit(p[3])) {
                        g_string_append_c(plain,
                                          g_ascii_xdigit_value(p[2]) << 4 | g_ascii_xdigit_value(p[3]));
                        p += 3;
                } else
                        g_string_append_c(plain, *p);
        return g_utf8_make_valid(plain->str, (gssize) plain->len);
}

char *unit_service_name(const char *unit) {
        /* A service that is started for each connection has a counter and the peer as its instance. */
        g_autofree char *template = name_capture("^([^@]+)@\\d+-\\d.*\\.service$", unit);
        if (template)
                return g_strconcat(template, "@.service", NULL);

        g_autofree char *id = name_capture(
                "(^session-c?\\d+\\.|^run-[up]?\\d+[-.]|[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)",
                unit);
        return id ? NULL : g_strdup(unit);
}

char *pod_workload_name(const char *pod) {
        static const char *const patterns[] = {
                "^(.+)-" TEMPLATE_HASH_DIGIT "{6,10}-" POD_SUFFIX "$", /* Deployment */
                "^(.+)-\\d{8}(?:-\\d+)?-" POD_SUFFIX "$",              /* CronJob, by the minute */
                /* A long name is cut to 58 characters before the suffix goes on. */
                "^(?=.{63}$)(.+)-" TEMPLATE_HASH_DIGIT "{1,10}" POD_SUFFIX "$",
                "^(.+)-" POD_SUFFIX "$", /* DaemonSet, Job */
                "^(.{58})" POD_SUFFIX "$",
                "^(.+)-\\d+$", /* StatefulSet */
        };

        FOREACH_ARRAY (pattern, patterns, G_N_ELEMENTS(patterns)) {
                char *workload = name_capture(*pattern, pod);
                if (workload)
                        return workload;
        }
        return NULL;
}
