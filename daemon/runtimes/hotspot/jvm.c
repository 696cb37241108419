#include <string.h>

#include "daemon/runtimes/hotspot/jvm.h"

/* Past this, a sample asks again after the next read. */
#define WANTED_MAX 16384

#define MEMOS_MIN 256
#define MEMOS_MAX 8192

void jvm_reset_memos(Jvm *jvm) {
        g_free(jvm->memos);
        jvm->n_memos = CLAMP((size_t) 2 << g_bit_storage(jvm->blobs->len), MEMOS_MIN, MEMOS_MAX);
        jvm->memos = g_new0(Memo, jvm->n_memos);
}

static void blob_key_clear(void *key) {
        blob_free(((BlobKey *) key)->blob);
}

Jvm *jvm_new(const uint64_t exports[EXPORT_COUNT]) {
        Jvm *jvm = g_new(Jvm, 1);

        *jvm = (Jvm){
                .blobs = g_array_new(false, false, sizeof(BlobKey)),
                .methods = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify) method_unref),
                .failures = g_hash_table_new(NULL, NULL),
                .wanted_code = g_array_new(false, false, sizeof(uint64_t)),
                .wanted_methods = g_array_new(false, false, sizeof(uint64_t)),
                .doubted_code = g_ptr_array_new(),
                .doubted_methods = g_ptr_array_new(),
        };
        g_array_set_clear_func(jvm->blobs, blob_key_clear);
        memcpy(jvm->exports, exports, sizeof(jvm->exports));
        jvm_reset_memos(jvm);
        return jvm;
}

void jvm_free(Jvm *jvm) {
        layout_clear(&jvm->layout);
        g_array_unref(jvm->blobs);
        g_hash_table_unref(jvm->methods);
        g_hash_table_unref(jvm->failures);
        g_array_unref(jvm->wanted_code);
        g_array_unref(jvm->wanted_methods);
        g_ptr_array_unref(jvm->doubted_code);
        g_ptr_array_unref(jvm->doubted_methods);
        g_free(jvm->memos);
        g_free(jvm);
}

void jvm_forget_code(Jvm *jvm) {
        g_ptr_array_set_size(jvm->doubted_code, 0);
        g_ptr_array_set_size(jvm->doubted_methods, 0);
        g_array_set_size(jvm->blobs, 0);
        g_hash_table_remove_all(jvm->methods);
        g_hash_table_remove_all(jvm->failures);
        jvm_reset_memos(jvm);
        jvm->size = 0;
}

size_t jvm_blob_index(const Jvm *jvm, uint64_t address) {
        return PARTITION_POINT(i, jvm->blobs->len, g_array_index(jvm->blobs, BlobKey, i).end <= address);
}

Blob *jvm_blob_at(const Jvm *jvm, uint64_t address) {
        size_t i = jvm_blob_index(jvm, address);
        Blob *blob = i < jvm->blobs->len ? g_array_index(jvm->blobs, BlobKey, i).blob : NULL;

        return blob && blob->start <= address ? blob : NULL;
}

static void want(Lookup *lookup, GArray *wanted, uint64_t address) {
        void *failed = g_hash_table_lookup(lookup->jvm->failures, GSIZE_TO_POINTER(address));

        if (!lookup->may_ask || lookup->time <= (nsec_t) GPOINTER_TO_SIZE(failed))
                return;

        lookup->n_asked++;
        lookup->lacks = true;
        if (wanted->len < WANTED_MAX)
                g_array_append_val(wanted, address);
}

/* Whether the walk can go on with the entry, if only to find out what else it needs. */
static bool vouch(Lookup *lookup, GPtrArray *doubted, Entry *entry) {
        if (lookup->time <= entry->until)
                return true;
        if (!lookup->may_ask)
                return false;

        lookup->n_asked++;
        if (!entry->asked)
                g_ptr_array_add(doubted, entry);
        entry->asked = true;
        return true;
}

/* For what is known to have been there, with no need of a check. */
static void extend(const Lookup *lookup, Entry *entry) {
        if (entry->until < lookup->time)
                entry->until = lookup->time;
}

static Memo *memo_slot(const Jvm *jvm, uint64_t address) {
        return &jvm->memos[(address ^ address >> 11) & (jvm->n_memos - 1)];
}

void jvm_prefetch(const Jvm *jvm, const Evidence *evidence) {
        FOREACH_ARRAY (sighting, evidence->sightings, evidence->n_sightings)
                __builtin_prefetch(memo_slot(jvm, jvm->cache.low + sighting->offset - 1));

        FOREACH_ARRAY (sighting, evidence->sightings, evidence->n_sightings) {
                uint64_t address = jvm->cache.low + sighting->offset - 1;
                const Memo *memo = memo_slot(jvm, address);

                if (memo->address == address && memo->site) {
                        prefetch_bytes(memo->blob, offsetof(Blob, method));
                        __builtin_prefetch(memo->site);
                }
        }
}

static Memo *memo_of(const Jvm *jvm, uint64_t address) {
        Memo *memo = memo_slot(jvm, address);

        if (memo->address != address || !memo->blob)
                *memo = (Memo){ address, jvm_blob_at(jvm, address) };
        return memo;
}

const Blob *jvm_find_blob(Lookup *lookup, uint64_t address) {
        Jvm *jvm = lookup->jvm;
        Blob *blob = memo_of(jvm, address)->blob;

        if (!blob || blob->entry.gone) {
                want(lookup, jvm->wanted_code, address);
                return NULL;
        }

        if (blob->is_permanent || evidence_shows(lookup->evidence, blob->id))
                extend(lookup, &blob->entry);
        return vouch(lookup, jvm->doubted_code, &blob->entry) ? blob : NULL;
}

const Site *jvm_find_site(Lookup *lookup, const Blob *blob, uint64_t address) {
        Memo *memo = memo_of(lookup->jvm, address);

        memo->site = memo->site ?: blob_find_site(blob, address - blob->start);
        if (!memo->site)
                want(lookup, lookup->jvm->wanted_code, address);
        return memo->site;
}

Method *jvm_find_method(Lookup *lookup, uint64_t address) {
        Jvm *jvm = lookup->jvm;
        Method *method = g_hash_table_lookup(jvm->methods, GSIZE_TO_POINTER(address));
        uint32_t n_unloads = lookup->evidence->n_unloads;

        if (!method || method->entry.gone) {
                want(lookup, jvm->wanted_methods, address);
                return NULL;
        }

        /* Its id would be the same for a twin of its class, but one can come only after an unloading. */
        if (n_unloads != 0 && n_unloads == method->n_unloads && !method->entry.asked &&
            evidence_shows(lookup->evidence, method->id))
                extend(lookup, &method->entry);
        if (!vouch(lookup, jvm->doubted_methods, &method->entry))
                return NULL;

        method->n_unloads = MAX(method->n_unloads, n_unloads);
        return method;
}
