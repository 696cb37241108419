#include "common/parse.h"
#include "daemon/query/filter.h"
#include "daemon/query/timestamp.h"
#include "daemon/store/snapshot.h"

#define DEFAULT_LENGTH NSEC_PER_MINUTE
#define DEFAULT_LIMIT 100
#define DEFAULT_TOP 5
#define LIMIT_MAX 1000000
#define TOP_MAX 100000

static const char *const settings[] = { "from",  "until", "event",    "limit", "top",
                                        "focus", "lines", "plumbing", NULL };
static const char *const base_settings[] = { "base_from", "base_until", "base_match", NULL };

typedef struct Request {
        const Parameter *parameters;
        size_t n_parameters;
        nsec_t now;
        bool is_pair; /* so base_settings are known */
        Error *error;
} Request;

static const char *request_get(const Request *request, const char *name) {
        FOREACH_ARRAY (parameter, request->parameters, request->n_parameters)
                if (g_str_equal(parameter->name, name))
                        return parameter->value;
        return NULL;
}

static bool is_setting(const Request *request, const char *name) {
        return g_strv_contains(settings, name) || (request->is_pair && g_strv_contains(base_settings, name));
}

int selection_check_host_labels(char *const *pairs, Error *error) {
        STRV_FOREACH (pair, pairs) {
                g_autofree char *name = g_strndup(*pair, strcspn(*pair, "="));

                if (label_from_name(name) != LABEL_OF_HOST ||
                    is_setting(&(Request){ .is_pair = true }, name) ||
                    g_strv_contains((const char *[]){ "by", "match", "namespace", NULL }, name))
                        return error_set(error, EINVAL,
                                         "[labels] cannot set %s, which has a meaning of its own in queries",
                                         name);
        }
        return 0;
}

static int check_parameters(const Request *request, char **host_labels) {
        FOREACH_ARRAY (parameter, request->parameters, request->n_parameters) {
                const char *name = parameter->name;
                Error unknown;
                LabelId label;

                if (!parameter->value || !g_utf8_validate(parameter->value, -1, NULL) ||
                    !g_utf8_validate(name, -1, NULL))
                        return error_set(request->error, EINVAL,
                                         "each parameter must be NAME=VALUE, in UTF-8");

                if (is_setting(request, name)) {
                        if (!g_str_equal(request_get(request, name), parameter->value))
                                return error_set(request->error, EINVAL, "%s is given twice; give it once",
                                                 name);
                } else if (!g_str_equal(name, "by") && !g_str_equal(name, "match") &&
                           label_find(host_labels, name, &label, &unknown) < 0)
                        return error_set(
                                request->error, EINVAL,
                                "%s. Besides labels, a selection takes from, until, event, match, by, "
                                "limit, top, focus, lines and plumbing",
                                unknown.message);
        }
        return 0;
}

/* Each of these leaves *value alone if the parameter is not given. */
static int get_time(const Request *request, const char *name, nsec_t *value) {
        const char *text = request_get(request, name);

        if (text && (timestamp_parse(text, request->now, value) < 0 || *value / NSEC_PER_SEC >= SECOND_MAX))
                return error_set(
                        request->error, EINVAL,
                        "%s must be now, a time ago such as -90s or now-1h, a date such as "
                        "2027-01-02T03:12:00Z, or Unix seconds or milliseconds, before the year 2106",
                        name);
        *value = MAX(*value, 0);
        return 0;
}

static int get_count(const Request *request, const char *name, size_t min, size_t max, size_t *value) {
        const char *text = request_get(request, name);
        uint64_t number = *value;

        if (text && parse_unsigned(text, min, max, &number) < 0)
                return error_set(request->error, EINVAL, "%s must be a whole number from %zu to %zu", name,
                                 min, max);
        *value = number;
        return 0;
}

static int get_switch(const Request *request, const char *name, bool *value) {
        const char *text = request_get(request, name);

        if (text && parse_boolean(text, value) < 0)
                return error_set(request->error, EINVAL, "%s must be true or false", name);
        return 0;
}

/* Without a start of its own, the range keeps its length. */
static int get_range(const Request *request, const char *from, const char *until, Selection *selection) {
        nsec_t length = selection->until - selection->from;

        int r = get_time(request, until, &selection->until);
        if (r < 0)
                return r;

        selection->from = selection->until - length;
        r = get_time(request, from, &selection->from);
        if (r < 0)
                return r;

        if (selection->from >= selection->until)
                return error_set(request->error, EINVAL, "%s must be before %s", from, until);
        return 0;
}

static int add_selector(Selection *selection, const char *text, Error *error) {
        g_autoptr(GArray) terms = NULL;

        int r = *text ? selector_parse(text, &terms, error) : 0;
        for (size_t i = 0; r >= 0 && terms && i < terms->len; i++)
                r = selection_add_term(selection, &g_array_index(terms, MatchTerm, i), error);
        return r;
}

static int add_lists(const Request *request, Selection *selection, bool with_filters) {
        int r = 0;

        FOREACH_ARRAY (parameter, request->parameters, request->n_parameters) {
                if (g_str_equal(parameter->name, "by"))
                        selection_group_by(selection, parameter->value);
                else if (!with_filters || is_setting(request, parameter->name))
                        continue;
                else if (g_str_equal(parameter->name, "match"))
                        r = add_selector(selection, parameter->value, request->error);
                else
                        r = filter_add_parameter(selection->filter, parameter, request->error);
                if (r < 0)
                        return r;
        }

        STRV_FOREACH (name, (char **) selection->by)
                if ((r = label_find(selection->filter->host_labels, *name, &(LabelId){ 0 },
                                    request->error)) < 0)
                        return r;
        return 0;
}

static int parse(Store *store, const Request *request, bool with_filters, Selection **ret) {
        g_autoptr(Selection) selection = g_new(Selection, 1);
        int r;

        *selection = (Selection){
                .from = request->now - DEFAULT_LENGTH,
                .until = request->now,
                .event = g_strdup(request_get(request, "event") ?: "cpu"),
                .limit = DEFAULT_LIMIT,
                .top = DEFAULT_TOP,
                .filter = filter_new(store_host_labels(store)),
        };

        if ((r = check_parameters(request, selection->filter->host_labels)) < 0 ||
            (r = get_range(request, "from", "until", selection)) < 0 ||
            (r = get_count(request, "limit", 1, LIMIT_MAX, &selection->limit)) < 0 ||
            (r = get_count(request, "top", 0, TOP_MAX, &selection->top)) < 0 ||
            (r = get_switch(request, "lines", &selection->lines)) < 0 ||
            (r = get_switch(request, "plumbing", &selection->plumbing)) < 0 ||
            (r = filter_set_focus(selection->filter, request_get(request, "focus") ?: "", request->error)) <
                    0 ||
            (r = add_lists(request, selection, with_filters)) < 0)
                return r;

        *ret = g_steal_pointer(&selection);
        return 0;
}

int selection_parse(Store *store,
                    const Parameter *parameters,
                    size_t n_parameters,
                    nsec_t now,
                    Selection **ret,
                    Error *error) {
        return parse(store, &(Request){ parameters, n_parameters, now, false, error }, true, ret);
}

int selection_parse_pair(Store *store,
                         const Parameter *parameters,
                         size_t n_parameters,
                         nsec_t now,
                         Selection **ret,
                         Selection **ret_base,
                         Error *error) {
        Request request = { parameters, n_parameters, now, true, error };
        const char *match = request_get(&request, "base_match");
        bool has_from = request_get(&request, "base_from"), has_until = request_get(&request, "base_until");
        g_autoptr(Selection) selection = NULL, base = NULL;
        int r;

        if ((r = parse(store, &request, true, &selection)) < 0 ||
            (r = parse(store, &request, !match, &base)) < 0)
                return r;
        if (!match && !has_from && !has_until)
                return error_set(error, EINVAL,
                                 "a diff needs something to compare with: give base_from and base_until, or "
                                 "base_match");

        if (has_from && !has_until) {
                r = get_time(&request, "base_from", &base->from);
                base->until = base->from + (selection->until - selection->from);
        } else
                r = get_range(&request, "base_from", "base_until", base);
        if (r < 0 || (match && (r = add_selector(base, match, error)) < 0))
                return r;

        *ret = g_steal_pointer(&selection);
        *ret_base = g_steal_pointer(&base);
        return 0;
}

void selection_free(Selection *selection) {
        if (!selection)
                return;

        filter_free(selection->filter);
        g_free(selection->event);
        g_strfreev(selection->by);
        g_free(selection);
}

void selection_group_by(Selection *selection, const char *labels) {
        g_auto(GStrv) names = parse_list(labels);
        size_t n = selection->by ? g_strv_length(selection->by) : 0;

        selection->by = g_renew(char *, selection->by, n + g_strv_length(names) + 1);
        selection->by[n] = NULL;
        STRV_FOREACH (name, names)
                if (!g_strv_contains((const char *const *) selection->by, *name)) {
                        selection->by[n++] = g_strdup(*name);
                        selection->by[n] = NULL;
                }
}

int selection_add_term(Selection *selection, const MatchTerm *term, Error *error) {
        return filter_add_term(selection->filter, term, error);
}
