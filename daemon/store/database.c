#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/store/database.h"

/* Where SQLite's file header keeps them. */
#define HEADER_USER_VERSION 60
#define HEADER_APPLICATION_ID 68

static const char schema[] =
        "PRAGMA page_size = 2048;"
        "PRAGMA auto_vacuum = INCREMENTAL;"
        "BEGIN;"
        "CREATE TABLE names (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, used INTEGER NOT NULL,"
        " data BLOB NOT NULL);"
        "CREATE TABLE parts (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, layer INTEGER NOT NULL,"
        " event INTEGER NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL, resolution INTEGER NOT "
        "NULL,"
        " fold INTEGER NOT NULL, bytes INTEGER NOT NULL);"
        "CREATE INDEX parts_by_time ON parts (until);"
        "CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB NOT NULL);"
        "CREATE TABLE journal (id INTEGER PRIMARY KEY, head INTEGER NOT NULL, data BLOB NOT NULL);"
        "CREATE TABLE seam (head INTEGER NOT NULL);"
        "INSERT INTO seam VALUES (0);"
        "PRAGMA application_id = " G_STRINGIFY(DATABASE_APPLICATION_ID) ";"
                                                                        "PRAGMA user_version = " G_STRINGIFY(
                                                                                DATABASE_VERSION) ";"
                                                                                                  "COMMIT;";

static const char writer_settings[] = "PRAGMA journal_mode = WAL;"
                                      "PRAGMA synchronous = FULL;"
                                      "PRAGMA wal_autocheckpoint = 100;"
                                      "PRAGMA journal_size_limit = 262144;";

static const char common_settings[] = "PRAGMA cache_size = -256;"
                                      "PRAGMA temp_store = MEMORY;"
                                      "PRAGMA secure_delete = OFF;"
                                      "PRAGMA trusted_schema = OFF;"
                                      "PRAGMA cell_size_check = ON;";

/* SQLite reports these errors of a read as corruption, though the next read may well succeed. */
static int failed_read(sqlite3 *sqlite) {
        static const int pointers[] = { SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER };

        FOREACH_ARRAY (pointer, pointers, G_N_ELEMENTS(pointers)) {
                sqlite3_file *file = NULL;
                int errnum = 0;

                sqlite3_file_control(sqlite, "main", *pointer, &file);
                if (file && file->pMethods)
                        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &errnum);
                if (errnum == EIO || errnum == ENXIO || errnum == ERANGE)
                        return errnum;
        }
        return 0;
}

static int check(Database *database, int result) {
        int errnum;

        switch (result & 0xff) {
        case SQLITE_OK:
        case SQLITE_DONE:
                return 0;
        case SQLITE_ROW:
                return 1;
        case SQLITE_FULL:
                return error_set(&database->error, ENOSPC, "%m");
        case SQLITE_READONLY:
                return error_set(&database->error, EROFS, "it is read-only");
        case SQLITE_IOERR:
        case SQLITE_CANTOPEN:
                errnum = sqlite3_system_errno(database->sqlite);
                if (errnum != 0 && errnum != EBADMSG)
                        return error_set(&database->error, errnum, "%m");
                errnum = EIO;
                break;
        case SQLITE_CORRUPT:
                errnum = failed_read(database->sqlite);
                if (errnum != 0)
                        return error_set(&database->error, ENODATA, "%s", g_strerror(errnum));
                [[fallthrough]];
        case SQLITE_NOTADB:
        case SQLITE_CONSTRAINT:
        case SQLITE_ERROR: /* a table or a column is missing */
                errnum = EBADMSG;
                break;
        default:
                errnum = EIO;
        }
        return error_set(&database->error, errnum, "%s", sqlite3_errmsg(database->sqlite));
}

static int execute(Database *database, const char *script) {
        return check(database, sqlite3_exec(database->sqlite, script, NULL, NULL, NULL));
}

static void statement_free(void *statement) {
        sqlite3_finalize(statement);
}

static int connect_to(Database *database, const char *path, int flags) {
        database->statements = g_hash_table_new_full(NULL, NULL, NULL, statement_free);

        int r = check(database, sqlite3_open_v2(path, &database->sqlite, flags | SQLITE_OPEN_NOMUTEX, NULL));
        if (r < 0)
                return r;

        /* Until we know that the file is ours, closing must not write to it. */
        sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        sqlite3_busy_timeout(database->sqlite, 1000);
        return execute(database, common_settings);
}

static int refuse_newer(Database *database, int64_t application_id, int64_t version) {
        if (application_id != DATABASE_APPLICATION_ID || version <= DATABASE_VERSION)
                return 0;

        return error_set(&database->error, EPROTONOSUPPORT,
                         "it has format %" G_GINT64_FORMAT
                         ", from a newer perfd, and this one knows format %d. "
                         "Upgrade perfd, or move the file away",
                         version, DATABASE_VERSION);
}

/* SQLite writes beside a file even to read it, so a newer one is spotted by its header. This also makes the
 * file private, which SQLite then copies to its log. */
static int prepare_file(Database *database, const char *path) {
        uint32_t header[25] = {};
        struct stat st;

        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (fd < 0 || fstat(fd, &st) < 0 || pread(fd, header, sizeof(header), 0) < 0)
                return error_set(&database->error, errno, "%m");

        int r = refuse_newer(database, GUINT32_FROM_BE(header[HEADER_APPLICATION_ID / 4]),
                             GUINT32_FROM_BE(header[HEADER_USER_VERSION / 4]));
        if (r < 0)
                return r;

        if ((st.st_mode & 077) && fchmod(fd, 0600) < 0)
                return error_set(&database->error, errno, "cannot make it private: %m");
        return 0;
}

static int open_writer(Database *database, const char *path) {
        int64_t application_id, version, n_tables;
        int r;

        if ((r = prepare_file(database, path)) < 0 ||
            (r = connect_to(database, path, SQLITE_OPEN_READWRITE)) < 0 ||
            (r = database_number(database, "PRAGMA application_id", NULL, &application_id)) < 0 ||
            (r = database_number(database, "PRAGMA user_version", NULL, &version)) < 0 ||
            (r = refuse_newer(database, application_id, version)) < 0 ||
            (r = database_number(database, "SELECT count(*) FROM sqlite_schema", NULL, &n_tables)) < 0)
                return r;

        if (n_tables == 0)
                r = execute(database, schema);
        else if (application_id != DATABASE_APPLICATION_ID || version != DATABASE_VERSION)
                r = error_set(&database->error, EBADMSG, "it is not a perfd history");
        if (r < 0)
                return r;

        sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        return execute(database, writer_settings);
}

int database_open_writer(Database *database, const char *path) {
        int r = open_writer(database, path);

        if (r < 0)
                database_close(database);
        return r;
}

int database_open_reader(Database *database, const char *path) {
        int r = connect_to(database, path, SQLITE_OPEN_READONLY);

        if (r >= 0)
                r = execute(database, "BEGIN");
        if (r < 0)
                database_close(database);
        return r;
}

void database_close(Database *database) {
        g_clear_pointer(&database->statements, g_hash_table_unref);
        g_clear_pointer(&database->sqlite, sqlite3_close);
}

bool database_has_moved(Database *database) {
        int moved = 0;

        sqlite3_file_control(database->sqlite, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
        return moved;
}

int database_run(
        Database *database, const char *sql, const int64_t *numbers, const Span *blob, sqlite3_stmt **ret) {
        sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);

        if (!statement) {
                int r = check(database, sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL));
                if (r < 0)
                        return r;
                g_hash_table_insert(database->statements, (void *) sql, statement);
        }

        sqlite3_reset(statement);
        int n_numbers = sqlite3_bind_parameter_count(statement) - (blob != NULL);
        for (int i = 0; numbers && i < n_numbers; i++)
                sqlite3_bind_int64(statement, i + 1, numbers[i]);
        if (blob)
                sqlite3_bind_blob64(statement, n_numbers + 1, blob->data, blob->size, SQLITE_STATIC);

        if (ret)
                *ret = statement;
        return database_next(database, statement);
}

int database_next(Database *database, sqlite3_stmt *row) {
        return check(database, sqlite3_step(row));
}

int database_number(Database *database, const char *sql, const int64_t *numbers, int64_t *ret) {
        sqlite3_stmt *row = NULL;

        int r = database_run(database, sql, numbers, NULL, &row);
        if (r < 0)
                return r;

        *ret = r > 0 ? sqlite3_column_int64(row, 0) : 0;
        sqlite3_reset(row);
        return 0;
}

Span database_blob(sqlite3_stmt *row, int column) {
        const uint8_t *data = sqlite3_column_blob(row, column);

        return (Span){ data, sqlite3_column_bytes(row, column) };
}

/* A statement that was left on a row would pin the log. */
static void reset_statements(Database *database) {
        for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(database->sqlite, statement));)
                sqlite3_reset(statement);
}

int database_begin(Database *database) {
        return database_run(database, "BEGIN IMMEDIATE", NULL, NULL, NULL);
}

int database_commit(Database *database) {
        reset_statements(database);
        return database_run(database, "COMMIT", NULL, NULL, NULL);
}

void database_rollback(Database *database) {
        reset_statements(database);
        if (!sqlite3_get_autocommit(database->sqlite))
                sqlite3_exec(database->sqlite, "ROLLBACK", NULL, NULL, NULL);
}

int database_used_bytes(Database *database, int64_t *ret) {
        int64_t pages, free_pages, page_size;
        int r;

        if ((r = database_number(database, "PRAGMA page_count", NULL, &pages)) < 0 ||
            (r = database_number(database, "PRAGMA freelist_count", NULL, &free_pages)) < 0 ||
            (r = database_number(database, "PRAGMA page_size", NULL, &page_size)) < 0)
                return r;

        *ret = (pages - free_pages) * page_size;
        return 0;
}

int database_shrink(Database *database) {
        int64_t free_before, free_pages;
        int r;

        /* In steps, since the pages that move pass through the log. */
        if ((r = database_number(database, "PRAGMA freelist_count", NULL, &free_before)) < 0 ||
            (r = execute(database, "PRAGMA incremental_vacuum(1024)")) < 0 ||
            (r = database_number(database, "PRAGMA freelist_count", NULL, &free_pages)) < 0)
                return r;
        if (free_pages > 0 && free_pages < free_before)
                return 1;

        /* A query that is running holds this up, and then a later commit does it. */
        sqlite3_busy_timeout(database->sqlite, 0);
        sqlite3_wal_checkpoint_v2(database->sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        sqlite3_busy_timeout(database->sqlite, 1000);
        return 0;
}
