/* What is known about one JVM's code. Walks look things up in it, and what they lack is read for them all at
 * once.
 *
 * A sample is named only by what its capture shows, or by what was seen in the JVM after it was taken. For
 * that, each batch of samples has the other blobs and methods that it uses checked. */
#pragma once

#include "daemon/runtimes/hotspot/blob.h"
#include "daemon/runtimes/hotspot/evidence.h"

typedef enum JvmState {
        JVM_STARTING,
        JVM_READY,
        JVM_UNKNOWN,
} JvmState;

/* What a look-up found. Most frames are at return addresses that were seen a moment ago. */
typedef struct Memo {
        uint64_t address;
        Blob *blob;
        const Site *site;
} Memo;

/* So that a search does not have to visit the blobs themselves. */
typedef struct BlobKey {
        uint64_t end;
        Blob *blob;
} BlobKey;

typedef struct Jvm {
        uint64_t exports[EXPORT_COUNT];
        JvmState state;
        nsec_t tried_until; /* samples up to then found it starting */
        unsigned n_tries;

        Layout layout;
        CodeCache cache;
        uint64_t call_return; /* where a method that was called from C returns to */

        GArray *blobs; /* of BlobKey, by address */
        Memo *memos;
        size_t n_memos;       /* a power of two */
        GHashTable *methods;  /* by address */
        GHashTable *failures; /* addresses at which nothing was found, and until when that holds */
        size_t size;
        bool has_changed; /* The last refresh found that something has gone. */
        nsec_t tidied;

        GArray *wanted_code, *wanted_methods;      /* of addresses */
        GPtrArray *doubted_code, *doubted_methods; /* of Entry */

        uint64_t unloads_address, n_unloads; /* the JVM's count of unloaded classes */
        nsec_t settled;                      /* it has not changed since */
} Jvm;

Jvm *jvm_new(const uint64_t exports[EXPORT_COUNT]);
void jvm_free(Jvm *jvm);
/* Keeps only the layout. */
void jvm_forget_code(Jvm *jvm);

/* The look-ups for one sample. */
typedef struct Lookup {
        Jvm *jvm;
        nsec_t time;
        Evidence *evidence;
        bool may_ask;
        unsigned n_asked; /* if any, the answers are only a guess */
        bool lacks;       /* some were not there at all, as against not yet checked */
} Lookup;

/* Has what the walk of a sample will look up on its way to the CPU's cache. */
void jvm_prefetch(const Jvm *jvm, const Evidence *evidence);

/* Each gives NULL for what is not known. What is found may have come after the sample. */
const Blob *jvm_find_blob(Lookup *lookup, uint64_t address);
const Site *jvm_find_site(Lookup *lookup, const Blob *blob, uint64_t address);
Method *jvm_find_method(Lookup *lookup, uint64_t address);

/* Reads what the look-ups have asked for. Nothing else may use the Jvm meanwhile. */
void jvm_refresh(Jvm *jvm, Target *target);

/* For jvm_refresh(). */
void jvm_reset_memos(Jvm *jvm);
size_t jvm_blob_index(const Jvm *jvm, uint64_t address); /* of the first that ends after it */
Blob *jvm_blob_at(const Jvm *jvm, uint64_t address);
