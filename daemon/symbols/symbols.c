#include <string.h>

#include "daemon/perf/event.h"
#include "daemon/symbols/image.h"

#define WORKER_TIMEOUT (4 * NSEC_PER_SEC)
#define BACKGROUND_WORKER_TIMEOUT NSEC_PER_MINUTE

/* Samples wait for inlined calls and lines only while the background worker keeps up. */
#define DETAIL_PATIENCE (500 * NSEC_PER_MSEC)

#define CACHES_COLD_AFTER (100 * NSEC_PER_MSEC)

#define CACHE_SIZE_BASE (6 * MIB)
#define CACHE_SIZE_PER_CPU (192 * KIB)

#define ANONYMOUS_NAME "[anon]"

static const Rule no_rule = {};

/* A list of one frame that lasts for the walk. */
static FrameList scratch_frame(Symbols *symbols, const char *name, const char *file, FrameKind kind) {
        Frame *frame = frame_copy(&(Frame){ .name = name, .file = file, .kind = kind });

        g_ptr_array_add(symbols->scratch, frame);
        return (FrameList){ frame, 1 };
}

static uint64_t file_offset(const Mapping *mapping, uint64_t address) {
        return address - mapping->start + mapping->offset;
}

/* A recorded event can be older than a library that has taken the place of its own. */
static const Mapping *space_find(Symbols *symbols, const AddressSpace *space, uint64_t address) {
        const Mapping *mapping = symbols->last_mapping;

        if (mapping && mapping_holds(mapping, address))
                return mapping;

        mapping = mappings_find(space->mappings, address);
        if (!mapping || (mapping->file && mapping->file->since > space->time))
                return NULL;
        return symbols->last_mapping = mapping;
}

FrameList symbols_unknown(Symbols *symbols, const AddressSpace *space, uint64_t address) {
        const Mapping *mapping = space_find(symbols, space, address);

        if (!mapping)
                return scratch_frame(symbols, "[unknown]", "[unknown]", FRAME_NATIVE);
        if (!mapping->file)
                return scratch_frame(symbols, ANONYMOUS_NAME, ANONYMOUS_NAME, FRAME_MANAGED);

        g_autofree char *file = g_utf8_make_valid(mapping->file->path, -1);
        g_autofree char *name = unnamed_frame_name(file, file_offset(mapping, address));
        return scratch_frame(symbols, name, file, FRAME_NATIVE);
}

/* A JIT announces its dump by mapping it. */
static const Mapping *find_jitdump(const Mappings *mappings) {
        FOREACH_ARRAY (mapping, mappings->items, mappings->n)
                if (mapping->file && g_str_has_suffix(mapping->file->path, ".dump") &&
                    strstr(mapping->file->path, "/jit-"))
                        return mapping;
        return NULL;
}

static CodeState find_jit_code(
        Symbols *symbols, const AddressSpace *space, const Mapping *mapping, uint64_t address, Code *ret) {
        Process *process = space->thread->process;

        if (!process->attachment.data) {
                FileIdentity unique = { .inode = ++symbols->last_source };

                process->attachment =
                        (Attachment){ image_get(symbols, ANONYMOUS_NAME, &unique, SOURCE_PERF_MAP),
                                      (GDestroyNotify) image_unref };
        }

        /* A JIT puts new code where old code was, so each batch of samples asks afresh. */
        Image *image = process->attachment.data;
        if (space->time > image->fresh_until) {
                image_forget_spans(image);
                image->fresh_until = symbols->now;
        }
        image->used = symbols->now;

        ret->is_jit = true;
        const Span *span = spans_find(&image->code.spans, address);
        if (!span && symbols->now >= image->code.retry_at) {
                const Mapping *dump = find_jitdump(space->mappings);

                image->code.kind = dump ? SOURCE_JITDUMP : SOURCE_PERF_MAP;
                if (layer_want(symbols, &image->code, address, space->thread, dump ?: mapping))
                        return CODE_PENDING;
        }

        ret->rule = span ? span->rule : &no_rule;
        ret->frames = span ? span_frames(span) : (FrameList){};
        return CODE_KNOWN;
}

/* Returns whether the frames are final. */
static bool find_detail(const Image *image, uint64_t offset, Code *code) {
        if (!image->has_dwarf || (image->exports && image->exports->is_plumbing))
                return true;

        const Span *span = spans_find(&image->detail.spans, offset);
        if (span && span->n_frames > 0)
                code->frames = span_frames(span);
        return span != NULL;
}

static bool detail_keeps_up(const Symbols *symbols) {
        return symbols->n_detail_jobs == 0 || symbols->now < symbols->detail_busy_since + DETAIL_PATIENCE;
}

static ShortcutSet *shortcut_set(Symbols *symbols, uint64_t epoch, uint64_t offset) {
        return &symbols->shortcuts[hash_index(offset ^ epoch, SHORTCUT_SET_BITS)];
}

static bool shortcut_take(const Shortcut *shortcut, uint64_t epoch, uint64_t offset, Code *code) {
        if (shortcut->offset != offset || shortcut->epoch != epoch)
                return false;

        code->rule = shortcut->rule;
        code->frames = (FrameList){ shortcut->frames, shortcut->n_frames };
        return true;
}

/* NULL until the file has been identified. */
static Image *find_image(Symbols *symbols, const AddressSpace *space, const Mapping *mapping) {
        Binding *binding = binding_of(mapping->file);

        if (symbols->now < binding->retry_at)
                return binding->image;

        if (!binding->image && !binding->identifying)
                binding_identify(symbols, binding, space->thread, mapping);
        /* It shares a lane with the look-ups, so it is in before them. */
        if (binding->image && symbols->now >= binding->image->seek_at)
                image_seek_exports(symbols, binding->image, space->thread, mapping);
        return binding->image;
}

bool symbols_find_exports(Symbols *symbols,
                          const AddressSpace *space,
                          const Mapping *mapping,
                          Exports **ret) {
        const Image *image = find_image(symbols, space, mapping);

        *ret = image ? image->exports : NULL;
        return image ? !image->seeking : !binding_of(mapping->file)->identifying;
}

static CodeState find_file_code(Symbols *symbols,
                                const AddressSpace *space,
                                const Mapping *mapping,
                                uint64_t address,
                                bool is_guess,
                                Code *ret) {
        bool reachable = symbols->now >= binding_of(mapping->file)->retry_at;
        uint64_t offset = file_offset(mapping, address);
        Image *image = find_image(symbols, space, mapping);

        ret->is_unidentified = !image && reachable;
        if (!image)
                return reachable ? CODE_PENDING : CODE_UNREACHABLE;

        image->used = symbols->now;
        if (image->is_foreign)
                return find_jit_code(symbols, space, mapping, address, ret);

        ret->exports = image->exports;

        Layer *layer = &image->code;
        uint64_t epoch = layer->source << 32 | layer->generation;
        ShortcutSet *set = shortcut_set(symbols, epoch, offset);
        if (shortcut_take(&set->newer, epoch, offset, ret) || shortcut_take(&set->older, epoch, offset, ret))
                return CODE_KNOWN;

        const Span *span = spans_find(&layer->spans, offset);
        if (!span)
                return reachable && layer_want(symbols, layer, offset, space->thread, mapping) ?
                               CODE_PENDING :
                               CODE_UNREACHABLE;

        ret->rule = span->rule;
        ret->frames = span_frames(span);
        /* A guess is mostly wrong, and earns neither detail nor a shortcut. Nor does a file whose exports
         * have yet to be looked at. */
        if (is_guess || (image->exports && !image->exports->attachment.data))
                return CODE_KNOWN;
        if (symbols->wants_detail && !find_detail(image, offset, ret))
                return reachable && layer_want(symbols, &image->detail, offset, space->thread, mapping) &&
                                       detail_keeps_up(symbols) ?
                               CODE_COARSE :
                               CODE_KNOWN;

        if (offset <= UINT32_MAX)
                *set = (ShortcutSet){ { epoch, offset, ret->frames.n, ret->frames.items, ret->rule },
                                      set->newer };
        return CODE_KNOWN;
}

static CodeState
find_code(Symbols *symbols, const AddressSpace *space, uint64_t address, bool is_guess, Code *ret) {
        const Mapping *mapping = space_find(symbols, space, address);

        *ret = (Code){};
        if (!mapping)
                return CODE_UNMAPPED;
        return mapping->file ? find_file_code(symbols, space, mapping, address, is_guess, ret) :
                               find_jit_code(symbols, space, mapping, address, ret);
}

CodeState symbols_find(Symbols *symbols, const AddressSpace *space, uint64_t address, Code *ret) {
        return find_code(symbols, space, address, false, ret);
}

CodeState symbols_prefetch(Symbols *symbols, const AddressSpace *space, uint64_t address, Code *ret) {
        return find_code(symbols, space, address, true, ret);
}

void symbols_begin(Symbols *symbols, nsec_t now) {
        /* Much cheaper than missing the cache for the same lines one by one. So many prefetches would be
         * dropped. */
        if (now > symbols->now + CACHES_COLD_AFTER)
                FOREACH_ARRAY (set, symbols->shortcuts, G_N_ELEMENTS(symbols->shortcuts))
                        (void) *(const volatile uint64_t *) &set->newer.epoch;

        symbols->now = now;
        symbols->last_mapping = NULL;
        if (symbols->scratch->len > 0)
                g_ptr_array_set_size(symbols->scratch, 0);
}

void symbols_flush(Symbols *symbols) {
        for (unsigned i = symbols->wanting->len; i-- > 0;) {
                Layer *layer = symbols->wanting->pdata[i];

                if (layer->asking)
                        continue;
                layer_ask(symbols, layer);
                g_ptr_array_remove_index_fast(symbols->wanting, i);
        }
}

static void wanting_done(void *p) {
        Layer *layer = p;

        layer_forget_wanted(layer);
        image_unref(layer->image);
}

Symbols *symbols_new(Offload *offload) {
        Symbols *symbols = g_aligned_alloc0(1, sizeof(Symbols), alignof(Symbols));

        symbols->offload = offload;
        symbols->worker = worker_new(false, WORKER_TIMEOUT);
        symbols->background_worker = worker_new(true, BACKGROUND_WORKER_TIMEOUT);
        symbols->identities = identities_new();
        symbols->images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify) image_free);
        symbols->wanting = g_ptr_array_new_with_free_func(wanting_done);
        symbols->scratch = g_ptr_array_new_with_free_func(g_free);
        symbols->sought = g_ptr_array_new();
        symbols->size_max = CACHE_SIZE_BASE + cpu_count_online() * CACHE_SIZE_PER_CPU;
        return symbols;
}

void symbols_configure(Symbols *symbols, const Config *config) {
        symbols->wants_detail = config->inlines;
        memset(symbols->shortcuts, 0, sizeof(symbols->shortcuts));
        symbols_configure_downloads(symbols, config);
}

void symbols_interrupt(Symbols *symbols) {
        worker_interrupt(symbols->worker);
        worker_interrupt(symbols->background_worker);
}

static void image_drop_holders(void *key, void *value, void *userdata) {
        Image *image = value;

        g_clear_pointer(&image->code.holder, process_unref);
        g_clear_pointer(&image->detail.holder, process_unref);
}

void symbols_free(Symbols *symbols) {
        g_ptr_array_unref(symbols->wanting);
        g_ptr_array_unref(symbols->scratch);
        g_ptr_array_unref(symbols->sought);
        /* First, since a process refers to images in turn. */
        g_hash_table_foreach(symbols->images, image_drop_holders, NULL);
        g_hash_table_unref(symbols->images);
        identities_free(symbols->identities);
        worker_unref(symbols->worker);
        worker_unref(symbols->background_worker);
        g_free(symbols->debuginfod_urls);
        g_free(symbols->download_folder);
        g_aligned_free(symbols);
}
