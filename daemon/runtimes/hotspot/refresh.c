/* Brings a Jvm up to date, on a helper thread. */

#include "daemon/runtimes/hotspot/counters.h"
#include "daemon/runtimes/hotspot/jvm.h"
#include "daemon/runtimes/hotspot/scopes.h"

#define JVM_SIZE_MAX (4 * MIB)
#define KEEP_UNUSED NSEC_PER_MINUTE
#define TIDY_INTERVAL (10 * NSEC_PER_SEC)
#define FAILURES_MAX 8192
#define STARTING_PAUSE_MAX (10 * NSEC_PER_SEC)

/* What goes this soon after it ran may have been running in the samples that are waiting. */
#define RECENTLY (3 * NSEC_PER_SEC)

/* Longer than a sample waits. Of records that are older still, nothing can be said. */
#define HINDSIGHT (10 * NSEC_PER_SEC)

typedef struct Refresh {
        Jvm *jvm;
        Target *target;
        nsec_t began;
        bool has_adopted, has_freed;
} Refresh;

static void start(Jvm *jvm, Target *target, nsec_t began) {
        int r = layout_read(&jvm->layout, target, jvm->exports) ?:
                        code_cache_read(&jvm->layout, target, &jvm->cache);

        if (r == -EAGAIN) {
                jvm->tried_until = began + MIN(jvm->n_tries * NSEC_PER_SEC, STARTING_PAUSE_MAX);
                jvm->n_tries++;
                return;
        }

        jvm->state = r < 0 ? JVM_UNKNOWN : JVM_READY;
        if (r >= 0) {
                jvm->call_return = layout_variable(&jvm->layout, target, VARIABLE_CALL_RETURN);
                jvm->unloads_address = jvm_counter_find(&jvm->layout, target, "java.cls.unloadedClasses");
        }
}

/* Returns whether classes have been unloaded since the last time. */
static bool count_unloads(Refresh *refresh) {
        Jvm *jvm = refresh->jvm;
        uint64_t n;

        if (!jvm->unloads_address || !target_read(refresh->target, jvm->unloads_address, &n, sizeof(n)) ||
            n == jvm->n_unloads)
                return false;

        jvm->n_unloads = n;
        jvm->has_changed = true;
        jvm->settled = clock_now(CLOCK_MONOTONIC);
        return true;
}

/* What is read for the first time is taken to have been there for the samples that are waiting. But a class
 * that is made at run time often takes the very place of its unloaded twin, and then only its name differs.
 */
static void date(const Refresh *refresh, Entry *entry, const Method *method) {
        const Jvm *jvm = refresh->jvm;
        nsec_t settled = jvm->unloads_address ? jvm->settled : clock_now(CLOCK_MONOTONIC);

        if (method && settled > entry->since &&
            !method_has_large_loader(method, &jvm->layout, refresh->target))
                entry->since = settled;
}

static bool ran_recently(const Refresh *refresh, const Entry *entry) {
        return entry->until > refresh->began - RECENTLY;
}

static void check(Refresh *refresh, Entry *const *entries, size_t n_entries, unsigned n_witnesses) {
        entries_check(entries, n_entries, n_witnesses, refresh->target);

        FOREACH_ARRAY (entry, entries, n_entries) {
                (*entry)->asked = false;
                refresh->jvm->has_changed |= (*entry)->gone;
                if (!(*entry)->gone)
                        (*entry)->until = refresh->began;
        }
}

static unsigned method_witnesses(const Jvm *jvm) {
        return jvm->unloads_address && jvm->n_unloads == 0 ? METHOD_WITNESSES_FEW : WITNESSES_MAX;
}

static void check_doubted(Refresh *refresh, GPtrArray *doubted, unsigned n_witnesses) {
        check(refresh, (Entry **) doubted->pdata, doubted->len, n_witnesses);
        g_ptr_array_set_size(doubted, 0);
}

/* Whether the entry holds for this read. */
static bool confirm(Refresh *refresh, Entry *entry, unsigned n_witnesses) {
        if (!entry->gone && entry->until != refresh->began)
                check(refresh, &entry, 1, n_witnesses);
        return !entry->gone;
}

static void adopt(Refresh *refresh, Entry *entry, const Method *method, bool has_displaced) {
        entry->since = has_displaced ? clock_now(CLOCK_MONOTONIC) : refresh->began - HINDSIGHT;
        entry->until = entry->read_at = refresh->began;
        date(refresh, entry, method);
        refresh->jvm->size += entry->size;
        refresh->has_adopted = true;
}

static void note_failure(Refresh *refresh, uint64_t address) {
        GHashTable *failures = refresh->jvm->failures;

        if (g_hash_table_size(failures) >= FAILURES_MAX)
                g_hash_table_remove_all(failures);
        if (!target_is_spent(refresh->target))
                g_hash_table_insert(failures, GSIZE_TO_POINTER(address), GSIZE_TO_POINTER(refresh->began));
}

static Method *get_method(void *userdata, uint64_t address) {
        Refresh *refresh = userdata;
        Jvm *jvm = refresh->jvm;
        Method *method = g_hash_table_lookup(jvm->methods, GSIZE_TO_POINTER(address));

        if (method && confirm(refresh, &method->entry, method_witnesses(jvm)))
                return method;

        bool displaces = method && ran_recently(refresh, &method->entry);
        method = method_read(&jvm->layout, refresh->target, address);
        if (method) {
                adopt(refresh, &method->entry, method, displaces);
                g_hash_table_insert(jvm->methods, GSIZE_TO_POINTER(address), method);
        }
        return method;
}

static Blob *get_blob(Refresh *refresh, uint64_t address) {
        Jvm *jvm = refresh->jvm;
        Blob *known = jvm_blob_at(jvm, address);

        if (known && confirm(refresh, &known->entry, WITNESSES_MAX))
                return known;

        g_autoptr(Blob) blob = blob_read(&jvm->layout, &jvm->cache, refresh->target, address);
        if (!blob)
                return NULL;

        if (blob->kind == BLOB_METHOD) {
                Method *method = get_method(refresh, blob->nmethod.method);
                if (!method)
                        return NULL;
                blob->method = method_ref(method);
        }

        size_t at = jvm_blob_index(jvm, blob->start);
        bool displaces = false;
        for (Blob *old; at < jvm->blobs->len &&
                        (old = g_array_index(jvm->blobs, BlobKey, at).blob)->start < blob->end;) {
                displaces |= ran_recently(refresh, &old->entry);
                g_array_remove_index(jvm->blobs, at);
                refresh->has_freed = true;
        }

        blob->has_displaced = displaces;
        blob->seen_since = clock_now(CLOCK_MONOTONIC);
        adopt(refresh, &blob->entry, blob->method,
              displaces && blob->method &&
                      !method_has_large_loader(blob->method, &jvm->layout, refresh->target));
        g_array_insert_vals(jvm->blobs, at, &(BlobKey){ blob->end, blob }, 1);
        return g_steal_pointer(&blob);
}

static int compare_addresses(const void *a, const void *b) {
        return CMP(*(const uint64_t *) a, *(const uint64_t *) b);
}

/* Of the addresses, which ascend, deals with those in the blob of the first. Returns how many they are. */
static size_t read_blob_of(Refresh *refresh, const uint64_t *addresses, size_t n_addresses) {
        Blob *blob = get_blob(refresh, addresses[0]);
        size_t n = PARTITION_POINT(i, n_addresses, addresses[i] <= (blob ? blob->end - 1 : addresses[0]));

        if (blob && blob->kind == BLOB_METHOD) {
                Entry *entry = &blob->entry;
                size_t size_before = entry->size;

                scopes_add_sites(blob, &refresh->jvm->layout, refresh->target, addresses, n, get_method,
                                 refresh);
                refresh->jvm->size += entry->size - size_before;

                /* It may have been freed while it was being read. */
                check(refresh, &entry, 1, WITNESSES_MAX);
        }

        FOREACH_ARRAY (address, addresses, n)
                if (!blob || (blob->kind == BLOB_METHOD && !blob_find_site(blob, *address - blob->start)))
                        note_failure(refresh, *address);
        return n;
}

static void read_wanted(Refresh *refresh) {
        GArray *code = refresh->jvm->wanted_code, *methods = refresh->jvm->wanted_methods;

        g_array_sort(code, compare_addresses);
        for (size_t i = 0; i < code->len && !target_is_spent(refresh->target);)
                i += read_blob_of(refresh, &g_array_index(code, uint64_t, i), code->len - i);

        FOREACH_ARRAY (address, (const uint64_t *) methods->data, methods->len)
                if (!target_is_spent(refresh->target) && !get_method(refresh, *address))
                        note_failure(refresh, *address);

        g_array_set_size(code, 0);
        g_array_set_size(methods, 0);
}

/* Returns whether the entry stays. */
static bool tidy_entry(const Refresh *refresh, Entry *entry, const Method *method, bool is_in_use) {
        if (entry->read_at == refresh->began)
                date(refresh, entry, method);
        if (!is_in_use || (entry->gone && !ran_recently(refresh, entry)))
                return false;

        refresh->jvm->size += entry->size;
        return true;
}

/* Drops what has gone, and what no sample has used since the horizon. */
static void tidy(Refresh *refresh, nsec_t horizon) {
        Jvm *jvm = refresh->jvm;
        GHashTableIter iterator;
        unsigned n_kept = 0;

        jvm->size = sizeof(Jvm) + jvm->n_memos * sizeof(Memo);
        jvm->tidied = refresh->began;
        refresh->has_freed = true;

        FOREACH_ARRAY (key, (BlobKey *) jvm->blobs->data, jvm->blobs->len) {
                Blob *blob = key->blob;

                if (tidy_entry(refresh, &blob->entry, blob->method, blob->entry.until >= horizon))
                        g_array_index(jvm->blobs, BlobKey, n_kept++) = *key;
                else
                        blob_free(blob);
        }
        jvm->blobs->len = n_kept;

        g_hash_table_iter_init(&iterator, jvm->methods);
        for (Method *method; g_hash_table_iter_next(&iterator, NULL, (void **) &method);)
                if (!tidy_entry(refresh, &method->entry, method,
                                method->entry.until >= horizon || method->n_refs > 1))
                        g_hash_table_iter_remove(&iterator);
}

static void make_room(Refresh *refresh) {
        const Jvm *jvm = refresh->jvm;

        for (nsec_t age = KEEP_UNUSED; age > 0 && jvm->size > JVM_SIZE_MAX / 4 * 3; age /= 2)
                tidy(refresh, refresh->began - age);

        /* This one batch of samples needs more than there is room for, as no real program does. */
        if (jvm->size > JVM_SIZE_MAX)
                tidy(refresh, INT64_MAX);
}

void jvm_refresh(Jvm *jvm, Target *target) {
        Refresh refresh = { jvm, target, clock_now(CLOCK_MONOTONIC) };

        jvm->has_changed = false;
        if (jvm->state == JVM_STARTING)
                start(jvm, target, refresh.began);
        if (jvm->state != JVM_READY)
                return;

        count_unloads(&refresh);
        check_doubted(&refresh, jvm->doubted_code, WITNESSES_MAX);
        check_doubted(&refresh, jvm->doubted_methods, method_witnesses(jvm));
        read_wanted(&refresh);

        if ((refresh.has_adopted && count_unloads(&refresh)) || refresh.began > jvm->tidied + TIDY_INTERVAL)
                tidy(&refresh, refresh.began - KEEP_UNUSED);

        if (jvm->size > JVM_SIZE_MAX)
                make_room(&refresh);
        if (refresh.has_freed)
                jvm_reset_memos(jvm);
}
