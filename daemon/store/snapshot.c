#include "daemon/store/snapshot.h"

static Head *open_head(const HeadViews *heads) {
        return heads->items[heads->n - 1].head;
}

static void copy_memory(Snapshot *snapshot) {
        Shelf *shelf = snapshot->shelf;

        head_views_clear(&snapshot->heads);
        snapshot->open_cells.n = 0;

        SHELF_LOCK(shelf);
        shelf_copy_heads(shelf, &snapshot->heads);
        VECTOR_FOREACH (cell, &shelf->open_cells)
                vector_push(&snapshot->open_cells, *cell);
}

static bool has_rotated(Snapshot *snapshot) {
        SHELF_LOCK(snapshot->shelf);
        return open_head(&snapshot->shelf->heads) != open_head(&snapshot->heads);
}

/* Heads are sealed in order, and leave the shelf only after the commit. So when memory is copied before the
 * database is read nothing is missed, and the database says up to which head there is overlap. */
static void drop_sealed(HeadViews *heads, int64_t last_sealed) {
        size_t n_sealed = heads->n;

        while (n_sealed > 0 && heads->items[n_sealed - 1].head->id != last_sealed)
                n_sealed--;

        FOREACH_ARRAY (view, heads->items, n_sealed)
                head_view_clear(view);
        heads->n -= n_sealed;
        memmove(heads->items, heads->items + n_sealed, heads->n * sizeof(HeadView));
}

int snapshot_take(Store *store, Snapshot *ret) {
        Shelf *shelf = store_shelf(store);
        int64_t last_sealed = 0;

        *ret = (Snapshot){ .shelf = shelf, .labels = store_host_labels(store) };
        pthread_rwlock_rdlock(&shelf->database_lock);

        do {
                int r;

                database_close(&ret->database);
                copy_memory(ret);
                if (!shelf->readable)
                        return 0;

                r = database_open_reader(&ret->database, shelf->path);
                if (r == -ENOENT)
                        return 0;
                if (r < 0 ||
                    (r = database_number(&ret->database, "SELECT head FROM seam", NULL, &last_sealed)) < 0)
                        return r;
        } while (has_rotated(ret));

        drop_sealed(&ret->heads, last_sealed);
        return 0;
}

void snapshot_clear(Snapshot *snapshot) {
        if (!snapshot->shelf)
                return;

        database_close(&snapshot->database);
        pthread_rwlock_unlock(&snapshot->shelf->database_lock);
        head_views_clear(&snapshot->heads);
        vector_clear(&snapshot->open_cells);
        g_strfreev(snapshot->labels);
        snapshot->shelf = NULL;
}

void snapshot_report_damage(Snapshot *snapshot) {
        Shelf *shelf = snapshot->shelf;

        SHELF_LOCK(shelf);
        if (!shelf->damage)
                shelf->damage = g_strdup(snapshot->database.error.message);
        shelf_wake_writer(shelf);
}

char **store_host_labels(Store *store) {
        Shelf *shelf = store_shelf(store);

        SHELF_LOCK(shelf);
        return g_strdupv(shelf->labels);
}
