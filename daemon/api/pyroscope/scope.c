/* From Pyroscope's profile types and selectors to perfd's events and selections. */
#include <stdlib.h>

#include "daemon/api/encode/pprof.h"
#include "daemon/api/pyroscope/call.h"

#define SELECTORS_MAX 16
#define MSEC_MAX (INT64_MAX / NSEC_PER_MSEC / 2)

const char *const type_label_names[TYPE_LABEL_COUNT] = {
        [TYPE_LABEL_NAME] = "__name__",
        [TYPE_LABEL_PERIOD_TYPE] = "__period_type__",
        [TYPE_LABEL_PERIOD_UNIT] = "__period_unit__",
        [TYPE_LABEL_ID] = "__profile_type__",
        [TYPE_LABEL_SAMPLE_TYPE] = "__type__",
        [TYPE_LABEL_UNIT] = "__unit__",
};

char *profile_kind_label(const ProfileKind *kind, const char *name) {
        for (TypeLabel label = 0; label < TYPE_LABEL_COUNT; label++)
                if (strcmp(type_label_names[label], name) == 0)
                        return kind->labels[label];
        return NULL;
}

const char *label_unalias(const char *name) {
        return strcmp(name, "__service_name__") == 0 ? "service_name" : name;
}

static GArray *call_list_kinds(Call *call) {
        g_autoptr(GArray) events = query_events(call->store);
        GArray *kinds = g_array_new(false, false, sizeof(ProfileKind));

        FOREACH_ARRAY (event, (const EventInfo *) events->data, events->len) {
                char *name = call_keep(call, event_to_profile_name(event->name));
                char *type = call_keep(call, event_to_sample_type(event->name));
                char *unit = call_keep(call, g_strdup(event->unit));
                char *id = call_keep(call, g_strjoin(":", name, type, unit, type, unit, NULL));

                g_array_append_vals(kinds,
                                    &(ProfileKind){ call_keep(call, g_strdup(event->name)),
                                                    { name, type, unit, id, type, unit } },
                                    1);
        }
        return kinds;
}

void scope_clear(Scope *scope) {
        g_clear_pointer(&scope->selection, selection_free);
        g_clear_pointer(&scope->kinds, g_array_unref);
}

static int scope_filter_kinds(Scope *scope, const MatchTerm *term, Error *error) {
        bool negated = term->op == MATCH_NOT_EQUAL || term->op == MATCH_NOT_REGEX;
        g_autoptr(GError) failure = NULL;
        g_autoptr(GRegex) regex = NULL;

        if (term->op == MATCH_REGEX || term->op == MATCH_NOT_REGEX) {
                g_autofree char *pattern = g_strdup_printf("(*LIMIT_MATCH=10000)^(?:%s)$", term->value);

                regex = g_regex_new(pattern, 0, 0, &failure);
                if (!regex)
                        return error_set(error, EINVAL, "%s: %s", term->name, failure->message);
        }

        for (size_t i = scope->kinds->len; i-- > 0;) {
                const char *value =
                        profile_kind_label(&g_array_index(scope->kinds, ProfileKind, i), term->name);

                if ((regex ? g_regex_match(regex, value, 0, NULL) : strcmp(value, term->value) == 0) ==
                    negated)
                        g_array_remove_index(scope->kinds, i);
        }
        return 0;
}

static int scope_add_selector(Scope *scope, const char *selector, Error *error) {
        g_autoptr(GArray) terms = NULL;

        if (!g_utf8_validate(selector, -1, NULL))
                return error_set(error, EINVAL, "the selector is not UTF-8");

        int r = *selector ? selector_parse(selector, &terms, error) : 0;
        for (size_t i = 0; r >= 0 && terms && i < terms->len; i++) {
                MatchTerm term = g_array_index(terms, MatchTerm, i);
                bool is_of_kind = false;

                FOREACH_ARRAY (name, type_label_names, TYPE_LABEL_COUNT)
                        is_of_kind |= strcmp(*name, term.name) == 0;

                /* Grafana's variables write the whole profile type before the braces. */
                if (strcmp(term.name, type_label_names[TYPE_LABEL_NAME]) == 0 && strchr(term.value, ':'))
                        term.name = (char *) type_label_names[TYPE_LABEL_ID];
                term.name = (char *) label_unalias(term.name);
                r = is_of_kind ? scope_filter_kinds(scope, &term, error) :
                                 selection_add_term(scope->selection, &term, error);
        }
        return r;
}

int scope_init(
        Scope *scope, Call *call, char *const *selectors, size_t n_selectors, int64_t start, int64_t end) {
        nsec_t now = clock_now(CLOCK_REALTIME);

        if (start < 0 || end < 0 || MAX(start, end) > MSEC_MAX)
                return error_set(call->error, EINVAL, "start and end must be Unix times in milliseconds");
        if (n_selectors > SELECTORS_MAX)
                return error_set(call->error, EINVAL, "a call takes at most %d matchers", SELECTORS_MAX);

        int r = selection_parse(call->store, (Parameter[]){ { "by", "" }, { "top", "0" } }, 2, now,
                                &scope->selection, call->error);
        if (r < 0)
                return r;

        Selection *selection = scope->selection;
        selection->limit = SIZE_MAX;
        selection->until = end > 0 ? end * NSEC_PER_MSEC : now;
        selection->from = start > 0 ? start * NSEC_PER_MSEC : MAX(selection->until - NSEC_PER_HOUR, 0);
        if (selection->from > selection->until)
                return error_set(call->error, EINVAL, "start must not be after end");
        selection->until = MAX(selection->until, selection->from + 1);

        scope->kinds = call_list_kinds(call);
        for (size_t i = 0; r >= 0 && i < n_selectors; i++)
                r = scope_add_selector(scope, selectors[i], call->error);
        return r;
}

void scope_choose(Scope *scope, const ProfileKind *kind) {
        g_free(scope->selection->event);
        scope->selection->event = g_strdup(kind->event);
}

int scope_init_kind(
        Scope *scope, Call *call, const char *id, const char *selector, int64_t start, int64_t end) {
        int r = scope_init(scope, call, NULL, 0, start, end);
        if (r < 0)
                return r;

        scope_filter_kinds(
                scope, &(MatchTerm){ (char *) type_label_names[TYPE_LABEL_ID], MATCH_EQUAL, (char *) id },
                NULL);
        if (scope->kinds->len == 0)
                return error_set(call->error, EINVAL,
                                 "unknown profile type \"%s\": ProfileTypes lists them, and CPU time is "
                                 "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
                                 id);

        r = scope_add_selector(scope, selector, call->error);
        if (r < 0)
                return r;
        if (scope->kinds->len == 0)
                return error_set(call->error, EINVAL, "the selector contradicts the profile type %s", id);

        scope_choose(scope, &g_array_index(scope->kinds, ProfileKind, 0));
        return 0;
}

int call_check_narrowing(Call *call, const Querier__StackSelector *stacks, size_t n_ids) {
        if (n_ids > 0 || (stacks && (stacks->n_call_site > 0 || stacks->go_pgo)))
                return error_set(
                        call->error, ENOSYS,
                        "perfd selects by labels and time, not by call site, profile, trace or span");
        return 0;
}

static int pair_compare(const void *a, const void *b) {
        return strcmp((*(Querier__LabelPair *const *) a)->name, (*(Querier__LabelPair *const *) b)->name);
}

char *call_pick_labels(Call *call,
                       const ProfileKind *kind,
                       const LabelSet *set,
                       char **names,
                       size_t n_names,
                       Querier__LabelPair ***ret_pairs,
                       size_t *ret_n) {
        Querier__LabelPair **pairs = call_new_messages(call, &querier__label_pair__descriptor, n_names);
        GString *key = g_string_new(NULL);
        size_t n = 0;

        FOREACH_ARRAY (name, names, n_names) {
                const char *value =
                        profile_kind_label(kind, *name) ?: label_set_get(set, label_unalias(*name));

                /* No UTF-8 has this byte. */
                g_string_append_printf(key, "%s\xff", value ?: "");
                if (value) {
                        pairs[n]->name = *name;
                        pairs[n++]->value = call_keep(call, g_strdup(value));
                }
        }
        if (n > 1)
                qsort(pairs, n, sizeof(Querier__LabelPair *), pair_compare);

        *ret_pairs = pairs;
        *ret_n = n;
        return call_keep(call, g_string_free(key, false));
}
