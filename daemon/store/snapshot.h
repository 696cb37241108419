/* All that the store holds at one moment, with nothing twice: what a query reads. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/shelf.h"

typedef struct Snapshot {
        Shelf *shelf;
        HeadViews heads;   /* oldest first; some may be packed */
        Cells open_cells;  /* whose names are the last head's */
        Database database; /* not open if there is no history to read */
        char **labels;     /* name=value */
} Snapshot;

/* A failure's words are in the database. The snapshot must be cleared even then. */
int snapshot_take(Store *store, Snapshot *ret);

/* Sees to it that a snapshot will be a second behind at most: in its samples, or also in its counters. */
void store_catch_up(Store *store, bool with_counters);
void snapshot_clear(Snapshot *snapshot);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Snapshot, snapshot_clear)

/* Has the writer set the database aside, for the reason in it. */
void snapshot_report_damage(Snapshot *snapshot);

/* Whether history is on, but its file cannot be used. */
static inline bool snapshot_lacks_history(const Snapshot *snapshot) {
        return snapshot->shelf->path && !database_is_open(&snapshot->database);
}

/* The labels of the whole host as name=value, for g_strfreev(). */
char **store_host_labels(Store *store);
