#include <xxhash.h>

#include "daemon/store/dictionary.h"
#include "daemon/store/names.h"

#define CACHE_WAYS 4

typedef struct CachedName {
        uint64_t hash;
        NameId id;
        uint32_t used;
} CachedName;

/* A name whose hash is taken by another gets the next one that is free. */
#define COLLISIONS_MAX 256

int dictionary_read(Database *database, NameId id, Span *ret) {
        sqlite3_stmt *row = NULL;

        int r = database_run(database, "SELECT hash, data FROM names WHERE id = ?", NUMBERS(id), NULL, &row);
        if (r < 0)
                return r;

        Span name = r > 0 ? database_blob(row, 1) : (Span){};
        if (r == 0 || sqlite3_column_int64(row, 0) - XXH3_64bits(name.data, name.size) >= COLLISIONS_MAX)
                return database_damaged(database, "a name");

        *ret = name;
        return 0;
}

void dictionary_cache_init(DictionaryCache *cache, size_t bytes) {
        cache->n_slots = bytes / sizeof(CachedName) / CACHE_WAYS * CACHE_WAYS;
        cache->slots = g_new0(CachedName, cache->n_slots);
}

void dictionary_cache_forget(DictionaryCache *cache) {
        g_free(cache->slots);
        cache->slots = g_new0(CachedName, cache->n_slots);
}

void dictionary_cache_clear(DictionaryCache *cache) {
        g_clear_pointer(&cache->slots, g_free);
}

static int find_or_add(Database *database, Span name, uint32_t used, NameId *ret) {
        uint64_t first = XXH3_64bits(name.data, name.size);

        for (uint64_t hash = first; hash - first < COLLISIONS_MAX; hash++) {
                sqlite3_stmt *row = NULL;

                int r = database_run(database, "SELECT id, used, data = ?2 FROM names WHERE hash = ?1",
                                     NUMBERS((int64_t) hash), &name, &row);
                if (r < 0)
                        return r;

                if (r == 0) {
                        r = database_run(database, "INSERT INTO names (hash, used, data) VALUES (?, ?, ?)",
                                         NUMBERS((int64_t) hash, used), &name, NULL);
                        *ret = sqlite3_last_insert_rowid(database->sqlite);
                        if (r >= 0 && *ret != sqlite3_last_insert_rowid(database->sqlite))
                                break;
                        return r;
                }

                if (sqlite3_column_int(row, 2)) {
                        *ret = sqlite3_column_int64(row, 0);
                        if (sqlite3_column_int64(row, 1) >= used)
                                return 0;
                        return database_run(database, "UPDATE names SET used = ? WHERE id = ?",
                                            NUMBERS(used, *ret), NULL, NULL);
                }
        }
        return database_damaged(database, "the table of names");
}

int dictionary_intern(Database *database, DictionaryCache *cache, Span name, Second until, NameId *ret) {

        CachedName found = { key_of_bytes(name.data, name.size, 0), 0, (until - 1) / SECONDS_PER_HOUR };
        CachedName *set = cache->slots + found.hash % (cache->n_slots / CACHE_WAYS) * CACHE_WAYS;
        size_t way = 0;

        while (way < CACHE_WAYS - 1 && set[way].hash != found.hash)
                way++;
        if (set[way].hash == found.hash && set[way].used >= found.used)
                found = set[way];
        else {
                int r = find_or_add(database, name, found.used, &found.id);
                if (r < 0)
                        return r;
        }

        memmove(set + 1, set, way * sizeof(*set));
        set[0] = found;
        *ret = found.id;
        return 0;
}

int dictionary_expire(Database *database, DictionaryCache *cache) {
        int r = database_run(
                database,
                "DELETE FROM names WHERE used < coalesce((SELECT min(since) FROM parts) / 3600, 1e18)", NULL,
                NULL, NULL);

        if (r >= 0 && sqlite3_changes(database->sqlite) > 0)
                dictionary_cache_forget(cache);
        return r;
}

int dictionary_keep_frames(Database *database, DictionaryCache *cache, const NameSet *kept) {
        g_auto(Numbers) unused = {};
        sqlite3_stmt *row = NULL;
        int r;

        for (r = database_run(database, "SELECT id, data FROM names", NULL, NULL, &row); r > 0;
             r = database_next(database, row)) {
                NameId id = sqlite3_column_int64(row, 0);
                Span name = database_blob(row, 1);

                if (name.size > 0 && (name.data[0] == NAME_FUNCTION || name.data[0] == NAME_MODULE) &&
                    table_find(kept, &id, sizeof(id)) == NONE)
                        vector_push(&unused, id);
        }

        dictionary_cache_forget(cache);
        for (size_t i = 0; r >= 0 && i < unused.n; i++)
                r = database_run(database, "DELETE FROM names WHERE id = ?", NUMBERS(unused.items[i]), NULL,
                                 NULL);
        return r;
}
