/* The calls that list profile types, labels and label sets. */
#include "daemon/api/pyroscope/call.h"

#define LABEL_SETS_MAX 10000

int call_profile_types(Call *call, const void *message) {
        const Querier__ProfileTypesRequest *request = message;
        Querier__ProfileTypes reply = QUERIER__PROFILE_TYPES__INIT;
        g_auto(Scope) scope = {};

        int r = scope_init(&scope, call, NULL, 0, request->start, request->end);
        if (r < 0)
                return r;

        reply.profile_types = call_new_messages(call, &querier__profile_type__descriptor, scope.kinds->len);
        FOREACH_ARRAY (kind, (const ProfileKind *) scope.kinds->data, scope.kinds->len) {
                Querier__ProfileType *type = reply.profile_types[reply.n_profile_types++];

                type->id = kind->labels[TYPE_LABEL_ID];
                type->name = kind->labels[TYPE_LABEL_NAME];
                type->sample_type = type->period_type = kind->labels[TYPE_LABEL_SAMPLE_TYPE];
                type->sample_unit = type->period_unit = kind->labels[TYPE_LABEL_UNIT];
        }
        return call_reply(call, &reply.base);
}

static int text_compare(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

static void names_add(GPtrArray *names, const char *const *more, size_t n) {
        FOREACH_ARRAY (name, more, n)
                g_ptr_array_add(names, g_strdup(*name));
}

/* Sorted, and each once. */
static int call_reply_names(Call *call, GPtrArray *names) {
        Querier__Names reply = QUERIER__NAMES__INIT;

        g_ptr_array_sort(names, text_compare);
        reply.names = call_keep(call, g_new(char *, names->len));
        FOREACH_POINTER (char, name, names)
                if (reply.n_names == 0 || strcmp(reply.names[reply.n_names - 1], name) != 0)
                        reply.names[reply.n_names++] = name;
        return call_reply(call, &reply.base);
}

static GPtrArray *call_list_labels(Call *call) {
        GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
        g_auto(GStrv) own = query_label_names(call->store);

        names_add(names, type_label_names, TYPE_LABEL_COUNT);
        names_add(names, (const char *const *) own, g_strv_length(own));
        return names;
}

int call_label_names(Call *call, const void *message) {
        const Querier__LabelNamesRequest *request = message;
        g_autoptr(GPtrArray) names = call_list_labels(call);
        g_auto(Scope) scope = {};

        int r = scope_init(&scope, call, request->matchers, request->n_matchers, request->start,
                           request->end);
        return r < 0 ? r : call_reply_names(call, names);
}

int call_label_values(Call *call, const void *message) {
        const Querier__LabelValuesRequest *request = message;
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        g_auto(Scope) scope = {};

        int r = scope_init(&scope, call, request->matchers, request->n_matchers, request->start,
                           request->end);
        if (r < 0)
                return r;

        FOREACH_ARRAY (kind, (const ProfileKind *) scope.kinds->data, scope.kinds->len) {
                const char *of_kind = profile_kind_label(kind, request->name);
                g_auto(GStrv) values = NULL;

                if (of_kind) {
                        names_add(names, &of_kind, 1);
                        continue;
                }

                scope_choose(&scope, kind);
                r = query_label_values(call->store, scope.selection, label_unalias(request->name), &values,
                                       call->error);
                if (r < 0)
                        return r;
                names_add(names, (const char *const *) values, g_strv_length(values));
        }
        return call_reply_names(call, names);
}

/* Clients ask for labels that only some servers have, so unknown names are no mistake here. */
static void scope_group_by_known(Scope *scope, Store *store, char **names, size_t n_names) {
        g_auto(GStrv) known = query_label_names(store);

        FOREACH_ARRAY (name, names, n_names)
                if (g_strv_contains((const char *const *) known, label_unalias(*name)))
                        selection_group_by(scope->selection, label_unalias(*name));
}

int call_label_sets(Call *call, const void *message) {
        const Querier__LabelSetsRequest *request = message;
        g_autoptr(GPtrArray) all = call_list_labels(call), sets = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        char **names = request->n_label_names > 0 ? request->label_names : (char **) all->pdata;
        size_t n_names = request->n_label_names ?: all->len;
        g_auto(Scope) scope = {};

        if (request->n_label_names > LABEL_NAMES_MAX)
                return error_set(call->error, EINVAL, "a call takes at most %d label names",
                                 LABEL_NAMES_MAX);

        int r = scope_init(&scope, call, request->matchers, request->n_matchers, request->start,
                           request->end);
        if (r < 0)
                return r;

        scope.selection->limit = LABEL_SETS_MAX;
        scope_group_by_known(&scope, call->store, request->label_names, request->n_label_names);
        if (request->n_label_names == 0)
                selection_group_by(scope.selection, "service_name,cgroup,host");

        FOREACH_ARRAY (kind, (const ProfileKind *) scope.kinds->data, scope.kinds->len) {
                g_autoptr(Groups) groups = NULL;

                scope_choose(&scope, kind);
                r = query_groups(call->store, scope.selection, &groups, call->error);
                if (r < 0)
                        return r;
                if (groups->n_other > 0)
                        return error_set(call->error, E2BIG,
                                         "there are over %d label sets: ask for fewer labels or less time",
                                         LABEL_SETS_MAX);

                FOREACH_ARRAY (group, groups->groups, groups->n_groups) {
                        Querier__Labels set = QUERIER__LABELS__INIT;
                        char *key = call_pick_labels(call, kind, &group->labels, names, n_names, &set.labels,
                                                     &set.n_labels);

                        if (group->amount.samples > 0 && g_hash_table_add(seen, key))
                                g_ptr_array_add(sets, g_memdup2(&set, sizeof(set)));
                }
        }

        Querier__LabelSets reply = QUERIER__LABEL_SETS__INIT;
        reply.labels_set = (Querier__Labels **) sets->pdata;
        reply.n_labels_set = sets->len;
        return call_reply(call, &reply.base);
}

int call_stats(Call *call, const void *message) {
        Querier__Stats reply = QUERIER__STATS__INIT;

        reply.oldest_profile_time = query_oldest(call->store) / NSEC_PER_MSEC;
        reply.data_ingested = reply.oldest_profile_time > 0;
        if (reply.data_ingested)
                reply.newest_profile_time = clock_now(CLOCK_REALTIME) / NSEC_PER_MSEC;
        return call_reply(call, &reply.base);
}
