/* What there is to ask about. */
#include "daemon/query/scan.h"
#include "daemon/store/names.h"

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
        if (unit)
                g_array_append_val(events, ((EventInfo){ g_strdup(name), g_strdup(unit) }));
}

static GArray *list_running_events(Shelf *shelf) {
        GArray *events = g_array_new(false, false, sizeof(EventInfo));

        g_array_set_clear_func(events, event_clear);

        SHELF_LOCK(shelf);
        for (size_t i = 0; i < shelf->events->len; i += 2)
                add_event(events, shelf->events->pdata[i], shelf->events->pdata[i + 1]);
        return events;
}

static void add_stored_events(Query *query, GArray *events) {
        Database *database = &query->snapshot.database;
        const char *name, *unit;
        sqlite3_stmt *row = NULL;
        int r;

        /* A head that the journal gave back may have an event that no part has yet. */
        VECTOR_FOREACH (view, &query->snapshot.heads)
                for (NameId id = 1; !view->head->packed && id < view->size.names; id++)
                        if (head_name(view->head, id).data[0] == NAME_EVENT &&
                            name_decode_event(head_name(view->head, id), &name, &unit))
                                add_event(events, name, unit);

        if (!database_is_open(database))
                return;

        for (r = database_run(database, "SELECT DISTINCT event FROM parts WHERE event != 0", NULL, NULL,
                              &row);
             r > 0; r = database_next(database, row)) {
                name = query_event_name(query, &(Source){}, sqlite3_column_int64(row, 0), &unit);
                if (query->failure == 0)
                        add_event(events, name, unit);
        }
        query_note_read(query, r);
}

GArray *query_list_events(Query *query) {
        GArray *events = list_running_events(query->snapshot.shelf);

        add_stored_events(query, events);
        return events;
}

GArray *query_events(Store *store) {
        g_auto(Query) query = {};

        return query_begin(&query, store, NULL) < 0 ? list_running_events(store_shelf(store)) :
                                                      query_list_events(&query);
}

nsec_t query_oldest(Store *store) {
        Shelf *shelf = store_shelf(store);

        SHELF_LOCK(shelf);
        return shelf_oldest(shelf) * NSEC_PER_SEC;
}
