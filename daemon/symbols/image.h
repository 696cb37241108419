/* The inside of Symbols. An image is one version of one binary, shared by all processes that map it, or the
 * JIT code of one process. */
#pragma once

#include "daemon/offload/offload.h"
#include "daemon/symbols/identities.h"
#include "daemon/symbols/spans.h"
#include "daemon/symbols/symbols.h"
#include "daemon/symbols/worker.h"

#define COMPANIONS_MAX 2 /* the debug file, and the one that it shares with others */

#define SHORTCUT_SET_BITS 12

typedef struct Image Image;

/* What one source in a worker has told about an image, and what is still to be asked of it. */
typedef struct Layer {
        Image *image;
        SourceKind kind;
        uint64_t source;
        Spans spans;
        unsigned generation; /* goes up when answers that are on their way have become stale */

        GHashTable *wanted; /* of places */
        /* Through whose mapping the file is reached, should the worker not have it open. */
        Thread *asker;
        Mapping asker_mapping;
        bool asking;
        nsec_t asked;

        nsec_t retry_at;
        unsigned n_failures;

        /* While the worker may have the file open, which pins the mount that it was opened through. */
        bool open, pins_mount;
        nsec_t opened;
        bool must_reopen; /* a debug file has come since */
        Process *holder;
        Identity holder_mounts;
        nsec_t orphaned; /* when the holder was found to have gone, else 0 */
} Layer;

struct Image {
        unsigned n_refs; /* An image with none stays in the cache for a while. */
        uint64_t key;
        FileIdentity identity;
        char *path, *build_id;
        bool has_dwarf;
        bool is_foreign; /* not an ELF file for this CPU, as when a JIT keeps its code in a memfd */
        nsec_t used;
        nsec_t fresh_until; /* of JIT code: the spans hold for samples up to this time */
        nsec_t fetch_at;    /* not before then is debuginfod asked again */
        unsigned n_downloads;
        Layer code, detail;

        Exports *exports; /* NULL if it has none that are sought */
        nsec_t seek_at;
        bool seeking;
};

/* Hangs on a MappedFile. */
typedef struct Binding {
        Image *image; /* NULL until the file has been identified */
        bool identifying;
        nsec_t retry_at; /* after the file could not be reached */
} Binding;

/* A place whose rule and frames are final, for as long as its image's spans last. */
typedef struct Shortcut {
        uint64_t epoch; /* the layer's source and generation */
        uint32_t offset, n_frames;
        const Frame *frames;
        const Rule *rule;
} Shortcut;

typedef struct ShortcutSet {
        alignas(CACHE_LINE_SIZE) Shortcut newer;
        Shortcut older;
} ShortcutSet;

struct Symbols {
        Offload *offload;
        Worker *worker, *background_worker;
        Identities *identities;
        GHashTable *images; /* by key */
        Image *vdso;        /* of 64-bit processes, once it has been met */
        GPtrArray *wanting; /* of Layer, each with a reference to its image */
        GPtrArray *scratch; /* of Frame, made for the current walk */
        GPtrArray *sought;  /* of lists of names */
        uint64_t last_source;
        uint64_t system_dev; /* of the host's own binaries, once one has been met */
        char *debuginfod_urls, *download_folder;
        bool wants_detail, has_orphans;
        size_t size_max;
        nsec_t now, detail_busy_since;
        const Mapping *last_mapping; /* of the current walk */
        unsigned n_detail_jobs;
        /* perfd runs briefly between others, with cold caches. Here a frame misses them once, not six times.
         */
        ShortcutSet shortcuts[1 << SHORTCUT_SET_BITS];
};

/* Finds or makes it, and adds a reference. */
Image *image_get(Symbols *symbols, const char *path, const FileIdentity *identity, SourceKind kind);
void image_unref(Image *image);
void image_forget_spans(Image *image);
void image_free(Image *image);
void symbols_configure_downloads(Symbols *symbols, const Config *config);
void image_fetch_debug_file(Symbols *symbols, Image *image, const char *build_id);
void image_seek_exports(Symbols *symbols, Image *image, const Thread *thread, const Mapping *mapping);

/* Whether it looks like one of the host's own, which outlast the processes that map them. */
bool symbols_expect_to_last(const Symbols *symbols, const MappedFile *file);

Binding *binding_of(MappedFile *file);
void binding_set_unreachable(Binding *binding);
/* Starts to find out which image the mapping shows. */
void binding_identify(Symbols *symbols, Binding *binding, const Thread *thread, const Mapping *mapping);

/* Notes a place for the next look-up. Returns false if no answer is to be expected. */
bool layer_want(Symbols *symbols, Layer *layer, uint64_t place, Thread *thread, const Mapping *mapping);
void layer_forget_wanted(Layer *layer);
void layer_ask(Symbols *symbols, Layer *layer);
void layer_close(Symbols *symbols, Layer *layer);

static inline bool layer_is_jit(const Layer *layer) {
        return layer->kind == SOURCE_PERF_MAP || layer->kind == SOURCE_JITDUMP;
}
