/* Tells the shelf and the status board what history holds. */
#include "daemon/status/status.h"
#include "daemon/store/history.h"
#include "daemon/store/names.h"

STATUS_GAUGE(history, size_bytes, "Disk space that history uses");
STATUS_GAUGE(history, oldest_timestamp_seconds, "Start of the oldest history on disk, in Unix time");
STATUS_GAUGE(history,
             oldest_detail_timestamp_seconds,
             "Start of the oldest history with every label and stack");

static void add_event(GPtrArray *events, Span encoded) {
        const char *name, *unit;

        if (name_decode_event(encoded, &name, &unit) && unit) {
                g_ptr_array_add(events, g_strdup(name));
                g_ptr_array_add(events, g_strdup(unit));
        }
}

static int list_events(History *history, GPtrArray *events) {
        Database *database = &history->database;
        g_auto(HeadViews) heads = {};
        sqlite3_stmt *row = NULL;
        int r;

        {
                SHELF_LOCK(history->shelf);
                shelf_copy_heads(history->shelf, &heads);
        }

        /* A head that the journal gave back may have an event that no part has yet. */
        FOREACH_ARRAY (view, heads.items, heads.n - 1)
                for (NameId id = 1; !view->head->packed && id < view->size.names; id++)
                        if (head_name(view->head, id).data[0] == NAME_EVENT)
                                add_event(events, head_name(view->head, id));

        for (r = database_run(database, "SELECT data FROM names WHERE id IN (SELECT event FROM parts)", NULL,
                              NULL, &row);
             r > 0; r = database_next(database, row))
                add_event(events, database_blob(row, 0));
        return r;
}

int history_report(History *history) {
        Database *database = &history->database;
        g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
        int64_t size, oldest, oldest_detail;
        int r;

        if ((r = list_events(history, events)) < 0 || (r = database_used_bytes(database, &size)) < 0 ||
            (r = database_number(database, "SELECT min(since) FROM parts WHERE resolution < 3600", NULL,
                                 &oldest)) < 0 ||
            (r = database_number(database, "SELECT min(since) FROM parts WHERE layer = ?",
                                 NUMBERS(LAYER_DETAIL), &oldest_detail)) < 0)
                return r;

        status_set(&history_size_bytes, size);
        status_set(&history_oldest_timestamp_seconds, oldest);
        status_set(&history_oldest_detail_timestamp_seconds, oldest_detail);

        SHELF_LOCK(history->shelf);
        history->shelf->oldest_on_disk = oldest;
        g_ptr_array_unref(history->shelf->stored_events);
        history->shelf->stored_events = g_steal_pointer(&events);
        return 0;
}
