/* The names in history. Each is stored once, with the last hour in which data refers to it. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/model.h"

typedef TABLE(NameId) NameSet;

/* The bytes last until the next read. */
int dictionary_read(Database *database, NameId id, Span *ret);

/* What the writer remembers, to spare the database the names that it sees all the time. */
typedef struct DictionaryCache {
        struct CachedName *slots;
        size_t n_slots;
} DictionaryCache;

void dictionary_cache_init(DictionaryCache *cache, size_t bytes);
/* Must follow a rollback. */
void dictionary_cache_forget(DictionaryCache *cache);
void dictionary_cache_clear(DictionaryCache *cache);

/* Finds or adds a name for data from before `until`. */
int dictionary_intern(Database *database, DictionaryCache *cache, Span name, Second until, NameId *ret);

/* Removes the names that no part can refer to. */
int dictionary_expire(Database *database, DictionaryCache *cache);
/* Removes the functions and modules other than these. */
int dictionary_keep_frames(Database *database, DictionaryCache *cache, const NameSet *kept);
