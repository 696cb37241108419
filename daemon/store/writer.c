#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/log.h"
#include "daemon/status/status.h"
#include "daemon/store/history.h"
#include "daemon/store/journal.h"
#include "daemon/store/writer.h"

STATUS_COUNTER(history, write_failures, "Times that history could not be written");
STATUS_COUNTER(history, damaged_files, "Damaged databases that were set aside");
STATUS_GAUGE(store,
             oldest_timestamp_seconds,
             "Start of the oldest samples, in memory or on disk, in Unix time");

/* A big head stays in memory for as long as the default query reaches into it. */
#define LINGER_SECONDS 65
#define LINGER_TICKS 50000

/* Sealing only to fail again is costly, so it waits this long unless the disk has gained space. */
#define RETRY_PERIOD NSEC_PER_MINUTE

/* A read that fails this often is of a bad sector, and no passing trouble. */
#define FAILED_READS_MAX 30

#define LOCK_ATTEMPTS 20
#define LOCK_PAUSE_USEC 25000

struct Writer {
        History history;
        pthread_t thread;
        char *directory;
        int directory_fd; /* locked */

        Limits maintained; /* as they were at the last maintenance */
        bool maintenance_due;

        bool failing;
        unsigned n_failed_reads;
        nsec_t next_retry;
        uint64_t free_blocks; /* at the failure */
};

static int lock_directory(Writer *writer, Error *error) {
        writer->directory_fd = fd_close(writer->directory_fd);
        if (g_mkdir_with_parents(writer->directory, 0700) < 0)
                return error_set(error, errno, "cannot make its directory: %m");

        _cleanup_close_ int fd = open(writer->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, errno, "cannot open its directory: %m");

        /* A perfd that was just killed may take a moment to let go. */
        for (unsigned attempt = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; attempt++) {
                if (errno != EWOULDBLOCK)
                        return error_set(error, errno, "cannot lock its directory: %m");
                if (attempt == LOCK_ATTEMPTS)
                        return error_set(error, EBUSY,
                                         "another perfd is using %s; stop it, or give this one a "
                                         "--state-dir of its own",
                                         writer->directory);
                g_usleep(LOCK_PAUSE_USEC);
        }

        writer->directory_fd = fd_take(&fd);
        return 0;
}

static void set_readable(Shelf *shelf, bool readable) {
        pthread_rwlock_wrlock(&shelf->database_lock);
        shelf->readable = readable;
        pthread_rwlock_unlock(&shelf->database_lock);
}

/* Waits for the queries that have it open, and writes nothing more to it. */
static void abandon_database(Writer *writer) {
        History *history = &writer->history;

        if (!database_is_open(&history->database))
                return;

        set_readable(history->shelf, false);
        sqlite3_db_config(history->database.sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        database_close(&history->database);
        dictionary_cache_forget(&history->names);

        SHELF_LOCK(history->shelf);
        history->shelf->oldest_on_disk = 0;
        g_clear_pointer(&history->shelf->damage, g_free);
}

static int open_database(Writer *writer) {
        History *history = &writer->history;
        int r;

        if ((r = database_open_writer(&history->database, history->shelf->path)) < 0)
                return r;
        if ((r = history_recover(history)) < 0 || (r = history_report(history)) < 0) {
                abandon_database(writer);
                return r;
        }

        set_readable(history->shelf, true);
        writer->maintenance_due = true;
        return 0;
}

/* Moves a damaged database away with its log, and starts a new one. */
static int replace_database(Writer *writer) {
        Error *error = &writer->history.database.error;
        g_autoptr(GDateTime) now = g_date_time_new_now_utc();
        g_autofree char *aside = g_date_time_format(now, DATABASE_FILE ".damaged-%Y%m%dT%H%M%S.%fZ");
        g_autofree char *aside_log = g_strconcat(aside, "-wal", NULL);
        int fd = writer->directory_fd;

        abandon_database(writer);

        /* SQLite would discard a log that it found beside a new database, so the log goes first. */
        if ((renameat(fd, DATABASE_FILE "-wal", fd, aside_log) < 0 && errno != ENOENT) ||
            renameat(fd, DATABASE_FILE, fd, aside) < 0)
                return error_set(error, errno, "it is damaged, and cannot be set aside: %m");
        unlinkat(fd, DATABASE_FILE "-shm", 0);

        writer->n_failed_reads = 0;
        status_add(&history_damaged_files, 1);
        status_feature_off("earlier_history",
                           "its database was set aside as %s/%s (%s). Delete that when it is of no more use",
                           writer->directory, aside, error->message);
        return open_database(writer);
}

static int ensure_open(Writer *writer) {
        Database *database = &writer->history.database;
        bool was_open = database_is_open(database);

        if (was_open && !database_has_moved(database))
                return 0;

        abandon_database(writer);

        struct stat held, named;
        if (fstat(writer->directory_fd, &held) < 0 || stat(writer->directory, &named) < 0 ||
            held.st_dev != named.st_dev || held.st_ino != named.st_ino) {
                int r = lock_directory(writer, &database->error);
                if (r < 0)
                        return r;
        } else if (was_open) {
                /* SQLite would apply the old file's log to the one that has taken its place. */
                unlinkat(writer->directory_fd, DATABASE_FILE "-wal", 0);
                unlinkat(writer->directory_fd, DATABASE_FILE "-shm", 0);
        }

        int r = open_database(writer);
        return r == -EBADMSG ? replace_database(writer) : r;
}

static uint64_t free_blocks(const Writer *writer) {
        struct statvfs st;

        return fstatvfs(writer->directory_fd, &st) < 0 ? 0 : st.f_bfree;
}

static void note_failure(Writer *writer) {
        History *history = &writer->history;

        status_add(&history_write_failures, 1);
        status_feature_off(
                "history",
                "cannot use %s: %s. New samples are kept in memory, as many as fit, until it works",
                history->shelf->path, history->database.error.message);
        writer->failing = true;
        writer->free_blocks = free_blocks(writer);
}

/* Whether the closed head at that place should leave memory now. */
static bool is_due(const HeadViews *heads, size_t i, Second now) {
        const HeadView *view = &heads->items[i];

        return view->head->packed || view->size.ticks < LINGER_TICKS || i + 2 < heads->n ||
               ABS((int64_t) now - view->size.until) > LINGER_SECONDS;
}

static bool any_is_packed(const HeadViews *heads) {
        VECTOR_FOREACH (view, heads)
                if (view->head->packed)
                        return true;
        return false;
}

/* Stops at the first head that is not due, as heads are sealed in order. At a stop, only packed ones must
 * be, since the journal has the others. */
static int seal_heads(Writer *writer, Second now, bool stopping) {
        Shelf *shelf = writer->history.shelf;

        for (;;) {
                g_auto(HeadViews) heads = {};
                int r;

                {
                        SHELF_LOCK(shelf);
                        shelf_copy_heads(shelf, &heads);
                }
                if (heads.n == 1 || !(stopping ? any_is_packed(&heads) : is_due(&heads, 0, now)))
                        return 0;

                g_auto(HeadView) view = journal_unpack(heads.items);
                if ((r = history_seal(&writer->history, &view)) < 0)
                        return r;

                shelf_replace_head(shelf, heads.items[0].head, NULL);
                writer->maintenance_due = true;
                if ((r = history_report(&writer->history)) < 0 ||
                    (r = history_journal(&writer->history)) < 0)
                        return r;
        }
}

static void pack_heads(Shelf *shelf, Second now) {
        g_auto(HeadViews) heads = {};

        {
                SHELF_LOCK(shelf);
                shelf_copy_heads(shelf, &heads);
        }
        for (size_t i = 0; i + 1 < heads.n && is_due(&heads, i, now); i++)
                if (!heads.items[i].head->packed) {
                        HeadView packed = journal_pack(&heads.items[i]);

                        shelf_replace_head(shelf, heads.items[i].head, &packed);
                }
}

static int maintain(Writer *writer, const Limits *limits) {
        int r;

        if (limits->now == 0 ||
            (!writer->maintenance_due && limits->retention == writer->maintained.retention &&
             limits->max_size == writer->maintained.max_size))
                return 0;

        if ((r = history_maintain(&writer->history, limits)) < 0 ||
            (r = history_report(&writer->history)) < 0)
                return r;

        writer->maintained = *limits;
        writer->maintenance_due = false;
        history_rest(&writer->history);
        malloc_trim(0);
        return 0;
}

/* Returns 1 if all that was due is done, and 0 if some of it was put off. */
static int write_history(Writer *writer, const Limits *limits, bool stopping) {
        nsec_t now = clock_now(CLOCK_MONOTONIC_COARSE);
        int r;

        if ((r = ensure_open(writer)) < 0 || (r = history_journal(&writer->history)) < 0)
                return r;
        if (writer->failing && !stopping && now < writer->next_retry &&
            free_blocks(writer) <= writer->free_blocks)
                return 0;

        writer->next_retry = now + RETRY_PERIOD;
        if ((r = seal_heads(writer, limits->now, stopping)) < 0 ||
            (!stopping && (r = maintain(writer, limits)) < 0))
                return r;

        /* Heads that left memory meanwhile may have reached the journal. */
        if (writer->failing && (r = history_recover(&writer->history)) < 0)
                return r;

        writer->next_retry = 0;
        writer->n_failed_reads = 0;
        return 1;
}

static void run_round(Writer *writer, const Limits *limits, const char *damage, bool stopping) {
        History *history = &writer->history;
        int r = damage ? error_set(&history->database.error, EBADMSG, "%s", damage) :
                         write_history(writer, limits, stopping);

        if (r < 0 && database_is_open(&history->database)) {
                database_rollback(&history->database);
                dictionary_cache_forget(&history->names);
        }
        if (r == -ENODATA && ++writer->n_failed_reads < FAILED_READS_MAX)
                abandon_database(writer); /* The connection would remember the error. */
        else if ((r == -ENODATA || (r == -EBADMSG && database_is_open(&history->database))) &&
                 (r = replace_database(writer)) >= 0)
                r = history_journal(history) ?: 1;

        if (r > 0) {
                if (writer->failing)
                        log_info("History is being written again.");
                writer->failing = false;
                status_feature_on("history");
        } else if (r < 0 && r != -ECANCELED)
                note_failure(writer);
        history_rest(history);
}

static void *writer_run(void *userdata) {
        Writer *writer = userdata;
        Shelf *shelf = writer->history.shelf;

        for (bool stopping = false; !stopping;) {
                g_autofree char *damage = NULL;
                uint64_t round;
                Limits limits;

                {
                        SHELF_LOCK(shelf);
                        while (shelf->rounds_done == shelf->rounds_asked)
                                pthread_cond_wait(&shelf->changed, &shelf->lock);
                        round = shelf->rounds_asked;
                        stopping = shelf->stopping;
                        limits = (Limits){ shelf->now, shelf->retention, shelf->max_size };
                        damage = g_steal_pointer(&shelf->damage);
                }

                if (shelf->path)
                        run_round(writer, &limits, damage, stopping);
                if (!shelf->path || writer->failing)
                        pack_heads(shelf, limits.now);
                shelf_trim(shelf);

                SHELF_LOCK(shelf);
                status_set(&store_oldest_timestamp_seconds, shelf_oldest(shelf));
                shelf->rounds_done = round;
                pthread_cond_broadcast(&shelf->changed);
        }
        return NULL;
}

static void writer_free(Writer *writer) {
        history_rest(&writer->history);
        database_close(&writer->history.database);
        dictionary_cache_clear(&writer->history.names);
        fd_close(writer->directory_fd);
        g_free(writer->directory);
        g_free(writer);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, writer_free)

/* Signals are for the main thread, and a file size limit must give an error instead of one. */
static int start_thread(Writer *writer) {
        pthread_attr_t attributes;
        sigset_t all;

        sigfillset(&all);
        pthread_attr_init(&attributes);
        pthread_attr_setsigmask_np(&attributes, &all);

        int r = pthread_create(&writer->thread, &attributes, writer_run, writer);
        pthread_attr_destroy(&attributes);
        if (r == 0)
                pthread_setname_np(writer->thread, "history");
        return -r;
}

int writer_start(Shelf *shelf, Writer **ret, Error *error) {
        g_autoptr(Writer) writer = g_new0(Writer, 1);
        History *history = &writer->history;
        int r;

        history->shelf = shelf;
        history->reader.database = &history->database;
        writer->directory_fd = -EBADF;
        status_feature_forget("earlier_history");

        if (shelf->path) {
                writer->directory = g_path_get_dirname(shelf->path);
                dictionary_cache_init(&history->names, shelf->budget / 6);

                r = ensure_open(writer);
                if (r == -EBUSY)
                        return error_set(error, r, "%s", history->database.error.message);
                if (r < 0)
                        note_failure(writer);
                else
                        status_feature_on("history");
        } else
                status_feature_absent("history",
                                      "it is switched off in [history]; only recent samples are kept");

        r = start_thread(writer);
        if (r < 0)
                return error_set(error, r, "cannot start the thread that writes history: %m");

        *ret = g_steal_pointer(&writer);
        return 0;
}

void writer_stop(Writer *writer) {
        Shelf *shelf = writer->history.shelf;

        {
                SHELF_LOCK(shelf);
                shelf->stopping = true;
                shelf_wake_writer(shelf);
        }
        pthread_join(writer->thread, NULL);
        writer_free(writer);
}
