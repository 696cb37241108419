/* The syntax of Prometheus selectors. */
#include "daemon/query/selection.h"

static void term_clear(void *p) {
        MatchTerm *term = p;

        g_free(term->name);
        g_free(term->value);
}

static bool accept(const char **next, const char *token) {
        *next += strspn(*next, " \t\r\n");
        if (!g_str_has_prefix(*next, token))
                return false;

        *next += strlen(token);
        return true;
}

static char *read_name(const char **next, bool with_colons) {
        accept(next, "");

        const char *start = *next;
        while (g_ascii_isalpha(**next) || **next == '_' || (with_colons && **next == ':') ||
               (*next > start && g_ascii_isdigit(**next)))
                (*next)++;
        return *next > start ? g_strndup(start, *next - start) : NULL;
}

static bool read_digits(const char **next, unsigned count, int base, uint32_t *ret) {
        for (*ret = 0; count > 0; count--, (*next)++) {
                int digit = g_ascii_xdigit_value(**next);

                if (digit < 0 || digit >= base)
                        return false;
                *ret = *ret * base + digit;
        }
        return *ret != 0;
}

/* Go's escapes, from just after the backslash. */
static bool read_escape(const char **next, GString *out) {
        static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
        const char *letter = **next ? strchr(letters, **next) : NULL;
        uint32_t code;

        if (letter) {
                (*next)++;
                g_string_append_c(out, meanings[letter - letters]);
        } else if (**next == 'u' || **next == 'U') {
                if (!read_digits(next, *(*next)++ == 'u' ? 4 : 8, 16, &code) || !g_unichar_validate(code))
                        return false;
                g_string_append_unichar(out, code);
        } else {
                bool hex = **next == 'x';

                *next += hex;
                if (!read_digits(next, hex ? 2 : 3, hex ? 16 : 8, &code) || code > UINT8_MAX)
                        return false;
                g_string_append_c(out, (char) code);
        }
        return true;
}

/* These return NULL, or what they wanted to find at *next. */
static const char *read_string(const char **next, char **ret) {
        g_autoptr(GString) out = g_string_new(NULL);

        if (!accept(next, "\"") && !accept(next, "'") && !accept(next, "`"))
                return "a value in quotes";

        for (char quote = (*next)[-1]; **next != quote;) {
                if (**next == '\0')
                        return "a closing quote";

                char c = *(*next)++;
                if (c != '\\' || quote == '`')
                        g_string_append_c(out, c);
                else if (!read_escape(next, out))
                        return "a known escape (a regex needs its backslashes doubled)";
        }
        (*next)++;
        *ret = g_strdup(out->str);
        return NULL;
}

static const char *read_term(const char **next, MatchTerm *term) {
        term->name = read_name(next, false);
        if (!term->name && read_string(next, &term->name))
                return "a label name";

        if (accept(next, "=~"))
                term->op = MATCH_REGEX;
        else if (accept(next, "!~"))
                term->op = MATCH_NOT_REGEX;
        else if (accept(next, "!="))
                term->op = MATCH_NOT_EQUAL;
        else if (!accept(next, "="))
                return "one of =, !=, =~ and !~";

        return read_string(next, &term->value);
}

static const char *read_selector(const char **next, GArray *terms) {
        char *name = read_name(next, true);

        if (name)
                g_array_append_val(terms, ((MatchTerm){ g_strdup("__name__"), MATCH_EQUAL, name }));

        if (accept(next, "{"))
                while (!accept(next, "}")) {
                        g_array_set_size(terms, terms->len + 1);

                        const char *wanted =
                                read_term(next, &g_array_index(terms, MatchTerm, terms->len - 1));
                        if (wanted)
                                return wanted;
                        if (!accept(next, ",") && **next != '}')
                                return ", or }";
                }
        else if (**next || !name)
                return "{";

        accept(next, "");
        return **next ? "the end" : NULL;
}

int selector_parse(const char *text, GArray **ret, Error *error) {
        g_autoptr(GArray) terms = g_array_new(false, true, sizeof(MatchTerm));
        const char *next = text;

        g_array_set_clear_func(terms, term_clear);

        const char *wanted = read_selector(&next, terms);
        if (wanted)
                return error_set(
                        error, EINVAL,
                        "the selector needs %s at byte %td; write it like {comm=~\"php.*\",pod!=\"x\"}",
                        wanted, next - text + 1);

        *ret = g_steal_pointer(&terms);
        return 0;
}
