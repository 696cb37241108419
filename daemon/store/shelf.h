/* What the collector, the writer and queries share. Nobody holds its lock for longer than it takes to copy a
 * few pointers. */
#pragma once

#include <pthread.h>

#include "daemon/store/head.h"
#include "daemon/store/store.h"

typedef VECTOR(HeadView) HeadViews;

void head_views_clear(HeadViews *views);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HeadViews, head_views_clear)

typedef struct Shelf {
        /* Fixed. */
        size_t budget; /* bytes for one head, and the measure of all other working memory */
        char *path;    /* of the database; NULL if history is off */

        pthread_mutex_t lock;
        pthread_cond_t changed;

        HeadViews heads;     /* oldest first; the last is the open one, as far as it is published */
        Cells open_cells;    /* of the open head: coverage of the second that is under way */
        HeadSize checkpoint; /* how much of the open head is ready for the journal */
        Second now;          /* the end of the latest coverage */
        Second oldest_on_disk;

        GPtrArray *events;        /* name, unit, name, unit… */
        GPtrArray *stored_events; /* likewise, with those of earlier runs */
        char **labels;            /* name=value, host among them */
        nsec_t retention;
        uint64_t max_size;

        uint64_t rounds_asked, rounds_done; /* of the writer */
        bool stopping;
        char *damage; /* what a query found */

        /* Queries hold it to read for as long as they have the database open. */
        pthread_rwlock_t database_lock;
        bool readable; /* under database_lock */
} Shelf;

Shelf *store_shelf(Store *store);

void shelf_init(Shelf *shelf, const Config *config, size_t budget);
void shelf_clear(Shelf *shelf);
void shelf_configure(Shelf *shelf, const Config *config);

static inline void shelf_unlock(Shelf **shelf) {
        pthread_mutex_unlock(&(*shelf)->lock);
}

/* Until the end of the scope. */
#define SHELF_LOCK(shelf)                                                                                   \
        [[maybe_unused]] _cleanup_(shelf_unlock) Shelf *locked_ =                                           \
                (pthread_mutex_lock(&(shelf)->lock), (shelf))

/* These want the lock held. */
void shelf_copy_heads(Shelf *shelf, HeadViews *ret);
void shelf_wake_writer(Shelf *shelf);
Second shelf_oldest(Shelf *shelf);

/* Puts `with`, which it takes, in a closed head's place. NULL removes the head. */
void shelf_replace_head(Shelf *shelf, const Head *head, HeadView *with);
/* Drops the oldest heads while the closed ones take more than their share of memory. */
void shelf_trim(Shelf *shelf);
