#include "daemon/store/history.h"
#include "daemon/status/status.h"
#include "daemon/store/journal.h"

STATUS_COUNTER(history, commits, "Times that the newest samples were made safe on disk");

void history_rest(History *history) {
        encoder_clear(&history->encoder);
        part_reader_clear(&history->reader);
}

static HeadView *find_head(HeadViews *heads, int64_t id) {
        VECTOR_FOREACH (view, heads)
                if (view->head->id == id)
                        return view;
        return NULL;
}

static int read_journal(History *history, HeadViews *ret) {
        Database *database = &history->database;
        sqlite3_stmt *row = NULL;
        int r;

        for (r = database_run(database, "SELECT head, data FROM journal ORDER BY id", NULL, NULL, &row);
             r > 0; r = database_next(database, row)) {
                int64_t id = sqlite3_column_int64(row, 0);
                Span record = database_blob(row, 1);

                if (!checksum_strip(&record))
                        return database_damaged(database, "the journal");

                HeadView *view = find_head(ret, id);
                if (!view) {
                        vector_push(ret, (HeadView){});
                        view = &ret->items[ret->n - 1];
                }
                if (journal_decode(&history->reader.decoder, record, id, view) < 0)
                        return database_damaged(database, "the journal");

                /* Running totals are of this run alone. */
                view->head->journaled = view->size;
        }
        return r;
}

int history_recover(History *history) {
        Shelf *shelf = history->shelf;
        g_auto(HeadViews) found = {};
        HeadViews all = {};

        int r = read_journal(history, &found);
        if (r < 0)
                return r;

        SHELF_LOCK(shelf);
        VECTOR_FOREACH (view, &found)
                if (!find_head(&shelf->heads, view->head->id))
                        vector_push(&all, (HeadView){ head_ref(view->head), view->size });

        /* A database that is opened anew may not be the one that had this run's journal. */
        VECTOR_FOREACH (view, &shelf->heads) {
                const HeadView *known = find_head(&found, view->head->id);

                view->head->journaled = known ? known->size : HEAD_SIZE_EMPTY;
                vector_push(&all, *view);
        }
        vector_clear(&shelf->heads);
        shelf->heads = all;
        return 0;
}

int history_journal(History *history) {
        Shelf *shelf = history->shelf;
        g_auto(HeadViews) heads = {};

        {
                SHELF_LOCK(shelf);
                shelf_copy_heads(shelf, &heads);
                heads.items[heads.n - 1].size = shelf->checkpoint;
                history->journaled_round = shelf->rounds_asked;
        }

        VECTOR_FOREACH (view, &heads) {
                Head *head = view->head;

                if (head->packed ||
                    (view->size.ticks == head->journaled.ticks && view->size.cells == head->journaled.cells))
                        continue;

                Span record = journal_encode(&history->encoder, view, &head->journaled);
                int r = database_run(&history->database, "INSERT INTO journal (head, data) VALUES (?, ?)",
                                     NUMBERS(head->id), &record, NULL);
                if (r < 0)
                        return r;
                head->journaled = view->size;
                status_add(&history_commits, 1);
        }
        return 0;
}

int history_begin(History *history) {
        int r = database_begin(&history->database);

        return r < 0 ? r : parts_prepare(&history->database, &history->next_part);
}

int history_pause(History *history) {
        bool asked, stopping;
        int r;

        {
                SHELF_LOCK(history->shelf);
                asked = history->shelf->rounds_asked != history->journaled_round;
                stopping = history->shelf->stopping;
        }
        if (stopping)
                return -ECANCELED;
        if (!asked)
                return 0;

        if ((r = database_commit(&history->database)) < 0 || (r = history_journal(history)) < 0)
                return r;
        return database_begin(&history->database);
}
