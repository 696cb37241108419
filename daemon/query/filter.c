#include "daemon/query/filter.h"
#include "common/parse.h"

#define CONDITIONS_MAX 100
#define PATTERN_LENGTH_MAX 8192

/* PCRE backtracks, so each match gets a budget of steps and of memory (in KiB). */
#define REGEX_LIMITS "(*LIMIT_MATCH=200000)(*LIMIT_HEAP=8192)"

Filter *filter_new(char **host_labels) {
        Filter *filter = g_new0(Filter, 1);

        filter->host_labels = host_labels;
        return filter;
}

void filter_free(Filter *filter) {
        VECTOR_FOREACH (condition, &filter->conditions) {
                g_free(condition->name);
                g_free(condition->value);
                g_clear_pointer(&condition->regex, g_regex_unref);
        }
        vector_clear(&filter->conditions);
        g_clear_pointer(&filter->focus, g_regex_unref);
        g_strfreev(filter->host_labels);
        g_free(filter);
}

static int compile(const char *what, const char *pattern, bool whole, GRegex **ret, Error *error) {
        g_autoptr(GError) failure = NULL;

        if (strlen(pattern) > PATTERN_LENGTH_MAX || !g_utf8_validate(pattern, -1, NULL))
                return error_set(error, EINVAL, "the regex for %s must be UTF-8 of at most %d bytes", what,
                                 PATTERN_LENGTH_MAX);

        /* Alone first, so that it cannot close the group that it goes in. The \E ends a \Q left open. */
        g_autoptr(GRegex) alone = g_regex_new(pattern, 0, 0, &failure);
        g_autofree char *limited = g_strconcat(REGEX_LIMITS, whole ? "\\A(?s:" : "(?:", pattern,
                                               whole ? "\\E)\\z" : "\\E)", NULL);
        GRegex *regex = alone ? g_regex_new(limited, 0, 0, &failure) : NULL;
        if (!regex) {
                const char *cause = g_strrstr(failure->message, ": ");

                return error_set(error, EINVAL, "the regex for %s is not valid: %s", what,
                                 cause ? cause + 2 : failure->message);
        }

        *ret = regex;
        return 0;
}

static int regex_test(const GRegex *regex, const char *what, const char *text, Error *error) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(GMatchInfo) match = NULL;

        if (g_regex_match_full(regex, text, -1, 0, 0, &match, &failure))
                return TRUTH_YES;
        if (failure)
                return error_set(error, EINVAL,
                                 "the regex for %s takes too long to match; avoid repeats within repeats",
                                 what);
        return TRUTH_NO;
}

static int
add_condition(Filter *filter, const char *name, const char *value, Condition condition, Error *error) {
        int r;

        if (filter->conditions.n >= CONDITIONS_MAX)
                return error_set(error, EINVAL, "a selection can have at most %d filters", CONDITIONS_MAX);
        if ((r = label_find(filter->host_labels, name, &condition.label, error)) < 0 ||
            (condition.test == TEST_REGEX && (r = compile(name, value, true, &condition.regex, error)) < 0))
                return r;

        condition.name = g_strdup(name);
        condition.value = g_strdup(value);
        filter->labels |= LABEL_BIT(condition.label);
        vector_push(&filter->conditions, condition);
        return 0;
}

int filter_add_term(Filter *filter, const MatchTerm *term, Error *error) {
        Condition condition = {
                .test = term->op == MATCH_REGEX || term->op == MATCH_NOT_REGEX ? TEST_REGEX : TEST_EQUAL,
                .negated = term->op == MATCH_NOT_EQUAL || term->op == MATCH_NOT_REGEX,
        };

        return add_condition(filter, term->name, term->value, condition, error);
}

static bool parse_identity(const char *text, Identity *ret) {
        g_auto(GStrv) halves = g_strsplit(text, ":", 2);

        return g_strv_length(halves) == 2 && parse_unsigned(halves[0], 0, UINT64_MAX, &ret->dev) >= 0 &&
               parse_unsigned(halves[1], 1, UINT64_MAX, &ret->inode) >= 0;
}

int filter_add_parameter(Filter *filter, const Parameter *parameter, Error *error) {
        const char *name = parameter->name;
        g_autofree char *value = g_strdup(parameter->value);
        LabelId label = *value ? label_from_name(name) : LABEL_OF_HOST;
        Condition condition = { .test = TEST_EQUAL };
        uint64_t number;

        if (label == LABEL_CGROUP && value[0] == '/') {
                condition.test = TEST_BELOW;
                for (size_t n = strlen(value); n > 0 && value[n - 1] == '/'; n--)
                        value[n - 1] = '\0';
        } else if (label == LABEL_CGROUP || label_is_namespace(label)) {
                condition.test = TEST_IDENTITY;
                if (!parse_identity(value, &condition.id))
                        return error_set(error, EINVAL,
                                         "%s must be %sDEV:INODE, as stat -L -c %%d:%%i prints it", name,
                                         label == LABEL_CGROUP ? "a path that starts with /, or " : "");
        } else if (label == LABEL_CPU || label == LABEL_PID || label == LABEL_NSPID || label == LABEL_UID) {
                if (parse_unsigned(value, 0, UINT32_MAX, &number) < 0)
                        return error_set(error, EINVAL, "%s must be a whole number", name);
                snprintf(value, strlen(value) + 1, "%u", (unsigned) number);
        }
        return add_condition(filter, name, value, condition, error);
}

int filter_set_focus(Filter *filter, const char *pattern, Error *error) {
        return *pattern ? compile("focus", pattern, false, &filter->focus, error) : 0;
}

static int condition_test(const Condition *condition, const Subject *subject, Error *error) {
        size_t length = strlen(condition->value);
        LabelValue value;
        int r = TRUTH_NO;

        if (!subject_label(subject, condition->label, condition->name, &value))
                return TRUTH_UNKNOWN;

        /* As in Prometheus, an absent label is an empty one. */
        const char *text = value.text ?: "";
        switch (condition->test) {
        case TEST_EQUAL:
                r = g_str_equal(text, condition->value);
                break;
        case TEST_REGEX:
                r = regex_test(condition->regex, condition->name, text, error);
                break;
        case TEST_BELOW:
                r = strncmp(text, condition->value, length) == 0 && (!text[length] || text[length] == '/');
                break;
        case TEST_IDENTITY:
                r = value.id.dev == condition->id.dev && value.id.inode == condition->id.inode;
                break;
        }
        if (r < 0)
                return r;
        return (r > 0) != condition->negated ? TRUTH_YES : TRUTH_NO;
}

int filter_test(const Filter *filter, const Subject *subject, Error *error) {
        int truth = TRUTH_YES;

        for (size_t i = 0; i < filter->conditions.n && truth > TRUTH_NO; i++) {
                int r = condition_test(&filter->conditions.items[i], subject, error);

                truth = MIN(truth, r);
        }
        return truth;
}

int filter_test_focus(const Filter *filter, const char *function, Error *error) {
        return regex_test(filter->focus, "focus", function, error);
}
