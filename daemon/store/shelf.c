#include "daemon/store/shelf.h"
#include "daemon/status/status.h"
#include "daemon/store/database.h"

STATUS_COUNTER(store, forgotten_samples, "Samples that left memory with no history to go to");
STATUS_GAUGE(store, waiting_bytes, "Memory of recent samples that wait to be written to history");

/* How many times the budget closed heads may take: packed ones, and all of them. The second is only reached
 * when the writer is stuck. */
#define PACKED_BUDGETS 1
#define CLOSED_BUDGETS 4

void head_views_clear(HeadViews *views) {
        VECTOR_FOREACH (view, views)
                head_view_clear(view);
        vector_clear(views);
}

void shelf_init(Shelf *shelf, const Config *config, size_t budget) {
        *shelf = (Shelf){
                .budget = budget,
                .path = config->history ? g_build_filename(config->state_dir, DATABASE_FILE, NULL) : NULL,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .checkpoint = HEAD_SIZE_EMPTY,
                .events = g_ptr_array_new_with_free_func(g_free),
                .stored_events = g_ptr_array_new(),
                .database_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        };
        shelf_configure(shelf, config);
}

void shelf_clear(Shelf *shelf) {
        head_views_clear(&shelf->heads);
        vector_clear(&shelf->open_cells);
        g_ptr_array_unref(shelf->events);
        g_ptr_array_unref(shelf->stored_events);
        g_strfreev(shelf->labels);
        g_free(shelf->path);
        g_free(shelf->damage);
}

void shelf_configure(Shelf *shelf, const Config *config) {
        g_autoptr(GStrvBuilder) labels = g_strv_builder_new();
        g_autofree char *name = g_utf8_make_valid(g_get_host_name(), -1);
        g_autofree char *host = g_strconcat("host=", name, NULL);

        /* The first of a name counts, so the config can set host too. */
        g_strv_builder_addv(labels, (const char **) config->labels);
        g_strv_builder_add(labels, host);

        SHELF_LOCK(shelf);
        g_strfreev(shelf->labels);
        shelf->labels = g_strv_builder_end(labels);
        shelf->retention = config->retention;
        shelf->max_size = config->max_size;
}

void shelf_copy_heads(Shelf *shelf, HeadViews *ret) {
        VECTOR_FOREACH (view, &shelf->heads)
                vector_push(ret, (HeadView){ head_ref(view->head), view->size });
}

void shelf_wake_writer(Shelf *shelf) {
        shelf->rounds_asked++;
        pthread_cond_broadcast(&shelf->changed);
}

Second shelf_oldest(Shelf *shelf) {
        Second oldest = shelf->oldest_on_disk;

        VECTOR_FOREACH (view, &shelf->heads)
                if (view->size.until > 0 && (oldest == 0 || view->size.since < oldest))
                        oldest = view->size.since;
        return oldest;
}

static HeadView take_head(Shelf *shelf, HeadView *view) {
        HeadView taken = *view;

        shelf->heads.n--;
        memmove(view, view + 1, (shelf->heads.items + shelf->heads.n - view) * sizeof(*view));
        return taken;
}

void shelf_replace_head(Shelf *shelf, const Head *head, HeadView *with) {
        g_auto(HeadView) unwanted = with ? *with : (HeadView){};

        SHELF_LOCK(shelf);
        VECTOR_FOREACH (view, &shelf->heads)
                if (view->head == head) {
                        unwanted = with ? *view : take_head(shelf, view);
                        if (with)
                                *view = *with;
                        break;
                }
}

void shelf_trim(Shelf *shelf) {
        g_auto(HeadViews) dropped = {};

        SHELF_LOCK(shelf);
        for (;;) {
                size_t closed = 0, packed = 0;

                FOREACH_ARRAY (view, shelf->heads.items, shelf->heads.n - 1) {
                        closed += head_view_bytes(view);
                        packed += view->head->packed ? head_view_bytes(view) : 0;
                }
                status_set(&store_waiting_bytes, closed);
                if (packed <= PACKED_BUDGETS * shelf->budget && closed <= CLOSED_BUDGETS * shelf->budget)
                        return;

                status_add(&store_forgotten_samples, shelf->heads.items[0].size.ticks);
                vector_push(&dropped, take_head(shelf, shelf->heads.items));
        }
}
