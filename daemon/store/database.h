/* One connection to the history database, for one thread. */
#pragma once

#include <sqlite3.h>

#include "common/error.h"
#include "daemon/store/varint.h"

#define DATABASE_FILE "history.db"
#define DATABASE_APPLICATION_ID 0x70726664 /* "prfd" */
#define DATABASE_VERSION 1

/* Failures are negative errnos, with the words in Database.error. -EBADMSG means damage,
 * -ENODATA a read that the disk failed, and -EPROTONOSUPPORT a newer format. */
typedef struct Database {
        sqlite3 *sqlite;
        GHashTable *statements; /* by the address of their text */
        Error error;
} Database;

/* Creates it if need be. No other connection of this process may be open. */
int database_open_writer(Database *database, const char *path);
/* Sees the database as it is at the first read, until it is closed. */
int database_open_reader(Database *database, const char *path);
void database_close(Database *database);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Database, database_close)

static inline bool database_is_open(const Database *database) {
        return database->sqlite;
}

/* Whether its file has been removed or replaced. */
bool database_has_moved(Database *database);

#define NUMBERS(...) ((const int64_t[]) { __VA_ARGS__ })

/* Runs a statement, whose text must be a literal, to its first row. Its parameters are the numbers, then the
 * blob if there is one. Returns 1 for a row and 0 for none. A row lasts until that statement runs again or
 * the transaction ends. */
int database_run(
        Database *database, const char *sql, const int64_t *numbers, const Span *blob, sqlite3_stmt **ret);
int database_next(Database *database, sqlite3_stmt *row);

/* The first column of the first row, or 0 if that is NULL or missing. */
int database_number(Database *database, const char *sql, const int64_t *numbers, int64_t *ret);
Span database_blob(sqlite3_stmt *row, int column);

int database_begin(Database *database);
int database_commit(Database *database);
void database_rollback(Database *database);

int database_used_bytes(Database *database, int64_t *ret);
/* Gives free pages and the log's space back to the filesystem. Outside a transaction. Returns 1 while
 * there is more to give. */
int database_shrink(Database *database);

/* Evaluates to -EBADMSG. */
#define database_damaged(database, what) error_set(&(database)->error, EBADMSG, "%s is damaged", what)
