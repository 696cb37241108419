#include "daemon/store/writer.h"
#include "daemon/store/journal.h"
#include "daemon/store/ledger.h"

struct Writer {
        Shelf *shelf;
        pthread_t thread;
};

static void *writer_run(void *userdata) {
        Shelf *shelf = ((Writer *) userdata)->shelf;

        for (;;) {
                g_auto(HeadViews) heads = {};
                uint64_t round;
                Second now;

                {
                        SHELF_LOCK(shelf);
                        while (shelf->rounds_done == shelf->rounds_asked && !shelf->stopping)
                                pthread_cond_wait(&shelf->changed, &shelf->lock);
                        if (shelf->stopping)
                                return NULL;
                        round = shelf->rounds_asked;
                        now = shelf->now;
                        shelf_copy_heads(shelf, &heads);
                }
                FOREACH_ARRAY (view, heads.items, heads.n - 1)
                        if (!view->head->packed) {
                                HeadView packed = journal_pack(view);

                                ledger_catch_up(shelf->ledger, view, now);
                                shelf_replace_head(shelf, view->head, &packed);
                        }
                shelf_trim(shelf);

                SHELF_LOCK(shelf);
                shelf->rounds_done = round;
                pthread_cond_broadcast(&shelf->changed);
        }
}

int writer_start(Shelf *shelf, Writer **ret, Error *error) {
        *ret = g_new0(Writer, 1);
        (*ret)->shelf = shelf;
        g_clear_pointer(&shelf->path, g_free);
        return -pthread_create(&(*ret)->thread, NULL, writer_run, *ret);
}

void writer_stop(Writer *writer) {
        {
                SHELF_LOCK(writer->shelf);
                writer->shelf->stopping = true;
                shelf_wake_writer(writer->shelf);
        }
        pthread_join(writer->thread, NULL);
        g_free(writer);
}
