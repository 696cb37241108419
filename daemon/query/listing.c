/* What there is to ask about. */
#include "daemon/query/scan.h"

char **query_label_names(Store *store) {
        g_auto(GStrv) host_labels = store_host_labels(store);

        return label_names(host_labels);
}

static int value_compare(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

int query_label_values(
        Store *store, const Selection *selection, const char *name, char ***ret, Error *error) {
        g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        Selection by_label = *selection;
        g_auto(Query) query = {};
        g_auto(Scan) scan = {};
        unsigned n;

        by_label.by = (char *[]){ (char *) name, NULL };
        query_begin(&query, store, error);
        if (!scan_init(&scan, &query, &by_label, NULL, (Needs){ .samples = true }) ||
            !scan_samples(&scan, NULL, NULL))
                return query.failure;

        VECTOR_FOREACH (verdict, &scan.grouping.verdicts) {
                LabelValue value;

                if (verdict->group != NONE && verdict->amount.samples > 0 &&
                    subject_label(verdict->subject, label_from_name(name), name, &value) && value.text)
                        g_hash_table_add(values, g_strdup(value.text));
        }

        *ret = (char **) g_hash_table_get_keys_as_array(values, &n);
        g_hash_table_steal_all(values);
        qsort(*ret, n, sizeof(char *), value_compare);
        return 0;
}

static void event_clear(void *p) {
        EventInfo *info = p;

        g_free(info->name);
        g_free(info->unit);
}

static void add_event(GArray *events, const char *name, const char *unit) {
        FOREACH_ARRAY (info, (EventInfo *) events->data, events->len)
                if (g_str_equal(info->name, name))
                        return;
        g_array_append_val(events, ((EventInfo){ g_strdup(name), g_strdup(unit) }));
}

GArray *query_list_events(Shelf *shelf) {
        GArray *events = g_array_new(false, false, sizeof(EventInfo));

        g_array_set_clear_func(events, event_clear);

        SHELF_LOCK(shelf);
        const GPtrArray *lists[] = { shelf->events, shelf->stored_events };
        FOREACH_ARRAY (list, lists, G_N_ELEMENTS(lists))
                for (size_t i = 0; i < (*list)->len; i += 2)
                        add_event(events, (*list)->pdata[i], (*list)->pdata[i + 1]);
        return events;
}

GArray *query_events(Store *store) {
        return query_list_events(store_shelf(store));
}

nsec_t query_oldest(Store *store) {
        Shelf *shelf = store_shelf(store);

        SHELF_LOCK(shelf);
        return shelf_oldest(shelf) * NSEC_PER_SEC;
}
