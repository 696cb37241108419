#include <math.h>
#include <string.h>

#include "common/parse.h"

typedef struct Unit {
        const char *names[6];
        double factor;
} Unit;

static bool is_one_of(const char *word, const char *const *names) {
        STRV_FOREACH (name, names)
                if (g_ascii_strcasecmp(word, *name) == 0)
                        return true;
        return false;
}

int parse_boolean(const char *text, bool *ret) {
        if (is_one_of(text, (const char *[]){ "yes", "true", "on", "1", NULL }))
                *ret = true;
        else if (is_one_of(text, (const char *[]){ "no", "false", "off", "0", NULL }))
                *ret = false;
        else
                return -EINVAL;
        return 0;
}

int parse_unsigned(const char *text, uint64_t min, uint64_t max, uint64_t *ret) {
        g_autoptr(GError) error = NULL;

        if (g_ascii_string_to_unsigned(text, 10, min, max, ret, &error))
                return 0;
        return error->code == G_NUMBER_PARSER_ERROR_OUT_OF_BOUNDS ? -ERANGE : -EINVAL;
}

/* Consumes one number and its unit. */
static int parse_term(const char **text, const Unit *units, size_t n_units, double *ret) {
        g_autofree char *digits = g_strndup(*text, strspn(*text, "0123456789."));
        char *end;

        double number = g_ascii_strtod(digits, &end);
        if (end == digits || *end)
                return -EINVAL;

        const char *p = *text + strlen(digits);
        p += strspn(p, " ");
        g_autofree char *name = g_strndup(p, strcspn(p, " .0123456789"));
        p += strlen(name);
        p += strspn(p, " ");
        if (!*name && *p)
                return -EINVAL;

        FOREACH_ARRAY (unit, units, n_units)
                if (is_one_of(name, unit->names)) {
                        *text = p;
                        *ret = number * unit->factor;
                        return 0;
                }
        return -EINVAL;
}

static int parse_quantity(const char *text, const Unit *units, size_t n_units, int64_t *ret) {
        double sum = 0;

        do {
                double term;

                int r = parse_term(&text, units, n_units, &term);
                if (r < 0)
                        return r;
                sum += term;
        } while (*text);

        if (sum >= 0x1p62)
                return -ERANGE;
        *ret = llround(sum);
        return 0;
}

int parse_size(const char *text, uint64_t *ret) {
        static const Unit units[] = {
                { { "", "b" }, 1 },
                { { "k", "kb", "kib" }, KIB },
                { { "m", "mb", "mib" }, MIB },
                { { "g", "gb", "gib" }, GIB },
                { { "t", "tb", "tib" }, 1024 * GIB },
        };

        return parse_quantity(text, units, G_N_ELEMENTS(units), (int64_t *) ret);
}

int parse_duration(const char *text, nsec_t *ret) {
        static const Unit units[] = {
                { { "ms" }, NSEC_PER_MSEC },
                { { "", "s", "sec", "second", "seconds" }, NSEC_PER_SEC },
                { { "m", "min", "minute", "minutes" }, NSEC_PER_MINUTE },
                { { "h", "hour", "hours" }, NSEC_PER_HOUR },
                { { "d", "day", "days" }, NSEC_PER_DAY },
                { { "w", "week", "weeks" }, 7 * NSEC_PER_DAY },
        };

        /* To systemd and Grafana that is a month, which must not pass for a minute. */
        if (g_regex_match_simple("M(?![A-Za-z])", text, 0, 0))
                return -EINVAL;
        return parse_quantity(text, units, G_N_ELEMENTS(units), ret);
}

char **parse_list(const char *text) {
        g_auto(GStrv) words = g_strsplit_set(text, ", \t", -1);
        g_autoptr(GStrvBuilder) list = g_strv_builder_new();

        STRV_FOREACH (word, words)
                if (**word)
                        g_strv_builder_add(list, *word);
        return g_strv_builder_end(list);
}
