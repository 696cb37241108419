/* A blob is one allocation in the JVM's code cache: a compiled method, the interpreter, or some stubs. */
#pragma once

#include "arch/hotspot.h"
#include "daemon/runtimes/hotspot/capture-abi.h"
#include "daemon/runtimes/hotspot/method.h"

/* Returns -EAGAIN if the JVM has not got that far. */
int code_cache_read(const Layout *layout, Target *target, CodeCache *ret);
const CodeHeap *code_cache_find(const CodeCache *cache, uint64_t address);

typedef enum BlobKind {
        BLOB_METHOD, /* an nmethod: the output of C1 or C2, or the wrapper of a native method */
        BLOB_INTERPRETER,
        BLOB_STUBS,
        BLOB_CONTINUATIONS, /* stubs behind which a virtual thread's frames are on the heap */
        BLOB_ADAPTERS,      /* which lie between a call and its method, and build no frame */
} BlobKind;

/* The part of a compiled method that leads up to a call or a safepoint, and the methods active there. */
typedef struct Site {
        uint32_t start, end;
        uint32_t safepoint; /* 0 past the last */
        uint16_t n_frames;
        const MethodFrame *frames[]; /* innermost first; each holds its method */
} Site;

/* So that a search does not have to visit the sites themselves. */
typedef struct SiteKey {
        uint32_t start;
        Site *site;
} SiteKey;

/* A part of a blob of stubs that has a name of its own. */
typedef struct Stub {
        uint32_t start, end;
        bool links_frame;
        Frame *frame;
} Stub;

/* Where a compiled method keeps its debug information. */
typedef struct Nmethod {
        uint64_t deopt_handlers[2];
        uint64_t pcs, pcs_end, scopes, metadata, method;
        uint32_t original_pc_at; /* from sp, in a frame that is to return to such a handler */
        uint32_t stubs_start;
} Nmethod;

/* What a step needs comes first. */
typedef struct Blob {
        Entry entry;
        uint64_t start, end; /* of the code; offsets are from its start */
        BlobKind kind;
        uint32_t frame_size;
        bool links_frames;  /* some of its stubs point fp at their frame */
        uint8_t n_pushed;   /* bytes, by a compiled caller */
        bool is_permanent;  /* the JVM never frees it */
        bool has_displaced; /* code that had been running */
        uint32_t id;        /* of the compilation, and unique in the JVM; 0 for stubs */
        nsec_t seen_since;  /* Before this, other code may have run in its place. */
        Nmethod nmethod;
        Method *method;
        Frame *frame; /* unless it is a method */

        uint32_t n_stretches, n_sites, n_stubs;
        Stretch *stretches; /* these three by offset */
        SiteKey *sites;
        Stub *stubs;
        Witness witnesses[3];
} Blob;

/* The one whose code holds the address, or NULL. A compiled method's method is left to the caller. */
Blob *blob_read(const Layout *layout, const CodeCache *cache, Target *target, uint64_t address);
void blob_free(Blob *blob);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Blob, blob_free)

/* Each may return NULL. */
const Shape *blob_find_shape(const Blob *blob, uint32_t offset);
const Site *blob_find_site(const Blob *blob, uint32_t offset);
const Stub *blob_find_stub(const Blob *blob, uint32_t offset);
