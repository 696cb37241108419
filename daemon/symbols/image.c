/* The cache of images: how a mapping finds its image, and how long images and their files are kept. */

#include <string.h>

#include "daemon/status/status.h"
#include "daemon/symbols/image.h"

#define UNREACHABLE_RETRY (5 * NSEC_PER_SEC)

/* A container's files must be let go within 5 s of its last exit. Until then, the next process of a build is
 * likely to need the same ones. It counts from the sweep that sees the exit, whose samples have yet to be
 * named. */
#define HOLD_AFTER_EXIT (900 * NSEC_PER_MSEC)
#define HOLD_IDLE NSEC_PER_MINUTE
#define HOLD_IDLE_SYSTEM_FILE (10 * NSEC_PER_MINUTE)
#define OPEN_FILES_MAX 256

/* Images that nothing maps any more. */
#define UNUSED_KEEP (2 * NSEC_PER_MINUTE)
#define UNUSED_MAX 256

STATUS_GAUGE(symbols, binaries, "Binaries in the cache");
STATUS_GAUGE(symbols, open_files, "Files that the workers hold");
STATUS_GAUGE(symbols, cache_bytes, "Memory of the cached rules and names");
STATUS_COUNTER(symbols, identifications, "Times that a helper had to find out which binary a mapping shows");
STATUS_COUNTER(symbols, evictions, "Times that a binary's rules and names were dropped to make room");
STATUS_COUNTER(symbols,
               unreachable_files,
               "Mapped files that could not be opened, mostly because they were gone");

typedef struct IdentifyJob {
        Job job;
        Symbols *symbols;
        MappedFile *file;
        Locator *locator;
        bool is_native_vdso, found, is_system_file;
        FileIdentity identity;
        IdentityWatch watch;
} IdentifyJob;

Image *image_get(Symbols *symbols, const char *path, const FileIdentity *identity, SourceKind kind) {
        uint64_t key = key_of_bytes(path, strlen(path), key_of_bytes(identity, sizeof(*identity), 0));
        Image *image = g_hash_table_lookup(symbols->images, GSIZE_TO_POINTER(key));

        if (!image) {
                image = g_new(Image, 1);
                *image = (Image){
                        .key = key,
                        .identity = *identity,
                        .path = g_utf8_make_valid(path, -1),
                        .used = symbols->now,
                        .code = { image, kind, ++symbols->last_source },
                };
                image->detail = (Layer){ image, SOURCE_DWARF, ++symbols->last_source };
                g_hash_table_insert(symbols->images, GSIZE_TO_POINTER(key), image);
        }
        image->n_refs++;
        return image;
}

void image_unref(Image *image) {
        image->n_refs--;
}

void image_forget_spans(Image *image) {
        spans_clear(&image->code.spans);
        spans_clear(&image->detail.spans);
        image->code.generation++;
        image->detail.generation++;
}

void image_free(Image *image) {
        image_forget_spans(image);
        g_clear_pointer(&image->exports, exports_unref);
        g_free(image->path);
        g_free(image->build_id);
        g_free(image);
}

bool symbols_expect_to_last(const Symbols *symbols, const MappedFile *file) {
        return file && file->dev == symbols->system_dev && path_is_of_system(file->path);
}

static void binding_free(void *p) {
        Binding *binding = p;

        g_clear_pointer(&binding->image, image_unref);
        g_free(binding);
}

Binding *binding_of(MappedFile *file) {
        if (!file->attachment.data)
                file->attachment = (Attachment){ g_new0(Binding, 1), binding_free };
        return file->attachment.data;
}

void binding_set_unreachable(Binding *binding) {
        binding->retry_at = clock_now(CLOCK_MONOTONIC) + UNREACHABLE_RETRY;
        status_add(&symbols_unreachable_files, 1);
}

static bool mapping_is_native_vdso(const Mapping *mapping) {
        return mapped_file_is_vdso(mapping->file) && vdso_is_native(mapping->start);
}

static void identify_run(Job *job) {
        IdentifyJob *identify = (IdentifyJob *) job;
        _cleanup_(located_clear) Located located = LOCATED_NONE;

        identify->found = locate_mapped_file(identify->locator, &located) >= 0;
        identify->identity = located.identity;
        identify->is_system_file = located.is_system_file && identify->locator->inode != 0; /* no vDSO */
        if (identify->is_system_file)
                identity_watch_start(&identify->watch, &located);
}

static void identify_finish(Job *job) {
        IdentifyJob *identify = (IdentifyJob *) job;
        Binding *binding = binding_of(identify->file);

        binding->identifying = false;
        if (identify->is_system_file)
                identify->symbols->system_dev = identify->identity.dev;
        identities_add(identify->symbols->identities, &identify->watch, &identify->identity);
        if (identify->found)
                binding->image =
                        image_get(identify->symbols, identify->file->path, &identify->identity, SOURCE_ELF);
        else
                binding_set_unreachable(binding);

        if (binding->image && identify->is_native_vdso && !identify->symbols->vdso) {
                identify->symbols->vdso = binding->image;
                binding->image->n_refs++;
        }

        mapped_file_unref(identify->file);
        g_free(identify->locator);
        g_free(identify);
}

/* Dev and inode in a record are not enough: inode numbers are re-used, and files are written over. */
void binding_identify(Symbols *symbols, Binding *binding, const Thread *thread, const Mapping *mapping) {
        if (symbols->vdso && mapping_is_native_vdso(mapping)) {
                binding->image = symbols->vdso;
                binding->image->n_refs++;
                return;
        }

        const FileIdentity *known = identities_find(symbols->identities, mapping->file, symbols->now);
        if (known) {
                binding->image = image_get(symbols, mapping->file->path, known, SOURCE_ELF);
                return;
        }

        IdentifyJob *identify = g_new(IdentifyJob, 1);

        *identify = (IdentifyJob){
                .job = { .lane = LANE(LANE_DEVICE, mapping->file->dev),
                         .routine = symbols_expect_to_last(symbols, mapping->file),
                         .run = identify_run,
                         .finish = identify_finish },
                .symbols = symbols,
                .file = mapped_file_ref(mapping->file),
                .locator = locator_new(thread, mapping),
                .is_native_vdso = mapping_is_native_vdso(mapping),
                .watch = identities_prepare(symbols->identities),
        };
        binding->identifying = true;
        status_add(&symbols_identifications, 1);
        offload_submit(symbols->offload, &identify->job);
}

static bool layer_is_worth_holding(Layer *layer, nsec_t now) {
        if (!layer->pins_mount)
                return now < layer->asked + HOLD_IDLE_SYSTEM_FILE;

        layer->orphaned = process_live_thread(layer->holder) ? 0 : layer->orphaned ?: now;
        return (layer->orphaned == 0 || now < layer->orphaned + HOLD_AFTER_EXIT) &&
               now < layer->asked + HOLD_IDLE;
}

static int newest_first(const void *a, const void *b) {
        return CMP((*(Image *const *) b)->used, (*(Image *const *) a)->used);
}

bool symbols_are_calm(const Symbols *symbols) {
        return !symbols->has_orphans;
}

void symbols_sweep(Symbols *symbols, nsec_t now) {
        g_autoptr(GPtrArray) images = g_ptr_array_sized_new(g_hash_table_size(symbols->images));
        size_t size = 0, n_open = 0, n_unused = 0;
        GHashTableIter iterator;
        void *value;

        g_hash_table_iter_init(&iterator, symbols->images);
        while (g_hash_table_iter_next(&iterator, NULL, &value))
                g_ptr_array_add(images, value);
        g_ptr_array_sort(images, newest_first);

        symbols->has_orphans = false;
        FOREACH_POINTER (Image, image, images) {
                bool expired =
                        image->n_refs == 0 && (++n_unused > UNUSED_MAX || now > image->used + UNUSED_KEEP);
                Layer *const layers[] = { &image->code, &image->detail };

                FOREACH_ARRAY (p, layers, G_N_ELEMENTS(layers)) {
                        Layer *layer = *p;

                        if (layer->open &&
                            (expired || n_open >= OPEN_FILES_MAX || !layer_is_worth_holding(layer, now)))
                                layer_close(symbols, layer);
                        n_open += layer->open;
                        symbols->has_orphans |= layer->open && layer->orphaned > 0;
                }

                size_t image_size = image->code.spans.size + image->detail.spans.size;
                if (expired)
                        g_hash_table_remove(symbols->images, GSIZE_TO_POINTER(image->key));
                else if (image_size > 0 && size + image_size > symbols->size_max) {
                        image_forget_spans(image);
                        status_add(&symbols_evictions, 1);
                } else
                        size += image_size;
        }

        status_set(&symbols_binaries, g_hash_table_size(symbols->images));
        status_set(&symbols_open_files, (int64_t) n_open);
        status_set(&symbols_cache_bytes, (int64_t) size);
}
