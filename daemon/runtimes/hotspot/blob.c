#include <string.h>

#include "daemon/runtimes/hotspot/blob.h"
#include "daemon/runtimes/runtime.h"

#define BLOB_SIZE_MAX (4 * MIB)
#define FRAME_SIZE_MAX MIB
#define STRETCHES_MAX 4096
#define CODELETS_MAX 1024
#define SEGMENT_SHIFT_MIN 5
#define SEGMENT_SHIFT_MAX 12

int code_cache_read(const Layout *layout, Target *target, CodeCache *ret) {
        uint64_t heaps = layout_variable(layout, target, VARIABLE_HEAPS);
        uint64_t pointers[CODE_HEAPS_MAX];
        CodeCache cache = { .n_heaps = layout_fetch(layout, target, heaps, FIELD_ARRAY_LENGTH) };

        /* The heaps are all there by the time that the first stubs are. */
        if (layout_variable(layout, target, VARIABLE_CALL_RETURN) == 0 || cache.n_heaps == 0 ||
            cache.n_heaps > CODE_HEAPS_MAX ||
            !target_read(target, layout_fetch(layout, target, heaps, FIELD_ARRAY_DATA), pointers,
                         cache.n_heaps * sizeof(*pointers)))
                return -EAGAIN;

        for (unsigned i = 0; i < cache.n_heaps; i++) {
                uint64_t memory = pointers[i] + layout->offsets[FIELD_HEAP_MEMORY];
                uint64_t map = pointers[i] + layout->offsets[FIELD_HEAP_MAP];

                cache.heaps[i] = (CodeHeap){
                        .low = layout_fetch(layout, target, memory, FIELD_SPACE_LOW),
                        .high = layout_fetch(layout, target, memory, FIELD_SPACE_HIGH),
                        .map = layout_fetch(layout, target, map, FIELD_SPACE_LOW),
                        .shift = layout_fetch(layout, target, pointers[i], FIELD_HEAP_SHIFT),
                };
                cache.low = i == 0 ? cache.heaps[i].low : MIN(cache.low, cache.heaps[i].low);
                cache.high = MAX(cache.high, cache.heaps[i].high);
                if (cache.heaps[i].shift < SEGMENT_SHIFT_MIN || cache.heaps[i].shift > SEGMENT_SHIFT_MAX)
                        return -EAGAIN;
        }

        uint64_t queue = layout_variable(layout, target, VARIABLE_INTERPRETER);
        cache.interpreter = layout_fetch(layout, target, queue, FIELD_QUEUE_BUFFER);
        cache.interpreter_size = layout_fetch(layout, target, queue, FIELD_QUEUE_END);
        *ret = cache;
        return 0;
}

const CodeHeap *code_cache_find(const CodeCache *cache, uint64_t address) {
        FOREACH_ARRAY (heap, cache->heaps, cache->n_heaps)
                if (address >= heap->low && address < heap->high)
                        return heap;
        return NULL;
}

/* Returns 0 if there is none. */
static uint64_t find_block(const CodeHeap *heap, Target *target, uint64_t address) {
        uint64_t last = (address - heap->low) >> heap->shift, window_start = last + 1;
        uint8_t window[512];

        for (uint64_t segment = last; last - segment <= BLOB_SIZE_MAX >> heap->shift;) {
                if (segment < window_start) {
                        window_start = segment - MIN(segment, sizeof(window) - 1);
                        if (!target_read(target, heap->map + window_start, window,
                                         segment - window_start + 1))
                                break;
                }

                uint8_t step = window[segment - window_start];
                if (step == 0)
                        return heap->low + (segment << heap->shift);
                if (step == SEGMENT_FREE || step > segment)
                        break;
                segment -= step;
        }
        return 0;
}

static Frame *stub_frame_new(Blob *blob, const char *name, FrameKind kind) {
        entry_account(&blob->entry, sizeof(Frame) + strlen(name) + sizeof(JAVA_FILE));
        return runtime_frame_new(&(Frame){ .name = name, .file = JAVA_FILE, .kind = kind, .named = true });
}

static int compare_stubs(const void *a, const void *b) {
        return CMP(((const Stub *) a)->start, ((const Stub *) b)->start);
}

/* The JVM tells where some of its routines begin, but not where they end, nor where the others are. So a
 * name holds up to the next routine that opens a frame, or for one that has none up to its first return. */
static void name_routines(Blob *blob, const Layout *layout, Target *target, const uint8_t *code) {
        GArray *stubs = g_array_new(false, false, sizeof(Stub));
        size_t size = blob->end - blob->start;

        FOREACH_ARRAY (routine, (const Routine *) layout->routines->data, layout->routines->len) {
                uint64_t entry;
                bool is_alias = false;

                if (!target_read(target, routine->variable, &entry, sizeof(entry)) || entry < blob->start ||
                    entry >= blob->end)
                        continue;

                size_t start = entry - blob->start;
                FOREACH_ARRAY (stub, (const Stub *) stubs->data, stubs->len)
                        is_alias |= stub->start == start;
                if (is_alias)
                        continue;

                bool links = arch_hotspot->next_stub(code, size, start) == start;
                size_t end = arch_hotspot->next_stub(code, size, start + 1);
                if (!links)
                        end = MIN(end, arch_hotspot->next_return(code, size, start) + 1);

                Stub stub = { start, end, links, stub_frame_new(blob, routine->name, FRAME_NATIVE) };
                g_array_append_val(stubs, stub);
        }

        g_array_sort(stubs, compare_stubs);
        blob->n_stubs = stubs->len;
        blob->stubs = (Stub *) g_array_free(stubs, false);
}

static void survey_interpreter(
        const Blob *blob, const Layout *layout, Target *target, const uint8_t *code, GArray *stretches) {
        uint64_t queue = layout_variable(layout, target, VARIABLE_INTERPRETER);
        uint64_t at = layout_fetch(layout, target, queue, FIELD_QUEUE_BUFFER) - blob->start;
        uint64_t end =
                MIN(at + layout_fetch(layout, target, queue, FIELD_QUEUE_END), blob->end - blob->start);

        for (unsigned n = 0; n < CODELETS_MAX && at < end && end - at >= layout->sizes[TYPE_CODELET]; n++) {
                uint64_t size = layout_get(layout, code + at, FIELD_CODELET_SIZE);
                unsigned n_before = stretches->len;
                char name[64];

                if (size == 0 || size > end - at)
                        break;

                arch_hotspot->survey(SURVEY_INTERPRETER, code + at, size, 0, stretches);
                jvm_read_string(target, layout_get(layout, code + at, FIELD_CODELET_NAME), name,
                                sizeof(name));

                /* Some methods, such as Math.sqrt(), are done on the spot. */
                if (stretches->len == n_before && strstr(name, "method entry point"))
                        g_array_append_val(stretches, ((Stretch){ 0, size, &arch_hotspot->bare }));

                for (unsigned i = n_before; i < stretches->len; i++) {
                        g_array_index(stretches, Stretch, i).start += at;
                        g_array_index(stretches, Stretch, i).end += at;
                }
                at += size;
        }
}

static int compare_stretches(const void *a, const void *b) {
        return CMP(((const Stretch *) a)->start, ((const Stretch *) b)->start);
}

static bool survey(Blob *blob, const Layout *layout, Target *target, bool has_routines) {
        static const SurveyKind kinds[] = {
                [BLOB_METHOD] = SURVEY_METHOD,
                [BLOB_STUBS] = SURVEY_STUBS,
                [BLOB_CONTINUATIONS] = SURVEY_STUBS,
                [BLOB_ADAPTERS] = SURVEY_ADAPTERS,
        };
        size_t size = blob->end - blob->start;
        g_autofree uint8_t *code = g_malloc(size);
        g_autoptr(GArray) stretches = g_array_new(false, false, sizeof(Stretch));

        if (!target_read(target, blob->start, code, size))
                return false;

        if (blob->kind == BLOB_INTERPRETER)
                survey_interpreter(blob, layout, target, code, stretches);
        else
                arch_hotspot->survey(kinds[blob->kind], code, size, blob->frame_size, stretches);
        if (stretches->len > STRETCHES_MAX)
                return false;

        g_array_sort(stretches, compare_stretches);
        blob->n_stretches = stretches->len;
        blob->stretches = g_memdup2(stretches->data, stretches->len * sizeof(Stretch));
        entry_account(&blob->entry, stretches->len * sizeof(Stretch));

        blob->links_frames = blob->kind == BLOB_STUBS && arch_hotspot->next_stub(code, size, 0) < size;
        if (has_routines)
                name_routines(blob, layout, target, code);
        return true;
}

static bool read_nmethod(Blob *blob, const Layout *layout, uint64_t address, const uint8_t *header) {
        size_t id_at = layout->offsets[FIELD_NMETHOD_ID], method_at = layout->offsets[FIELD_NMETHOD_METHOD];

        blob->id = layout_get(layout, header, FIELD_NMETHOD_ID);
        entry_add_witness(&blob->entry, address + id_at, header + id_at, sizeof(uint32_t));

        /* 17 keeps dead code for a while, with this cleared, and its tables pointing at freed methods. */
        entry_add_witness(&blob->entry, address + method_at, header + method_at, sizeof(uint64_t));

        /* What links a method handle only jumps on. */
        if (blob->frame_size == 0) {
                blob->kind = BLOB_ADAPTERS;
                blob->frame = stub_frame_new(blob, "MethodHandles adapters", FRAME_PLUMBING);
                return true;
        }

        blob->nmethod = (Nmethod){
                .method = layout_get(layout, header, FIELD_NMETHOD_METHOD),
                .pcs = address + layout_get(layout, header, FIELD_NMETHOD_PCS_AT),
                .pcs_end = address + layout_get(layout, header, FIELD_NMETHOD_PCS_END_AT),
                .scopes = layout_get(layout, header, FIELD_NMETHOD_SCOPES),
                .metadata = address + layout_get(layout, header, FIELD_NMETHOD_METADATA_AT),
                .deopt_handlers = { layout_get(layout, header, FIELD_NMETHOD_DEOPT),
                                    layout_get(layout, header, FIELD_NMETHOD_DEOPT_HANDLE) },
                .original_pc_at = layout_get(layout, header, FIELD_NMETHOD_ORIGINAL_PC_AT),
                .stubs_start = address + layout_get(layout, header, FIELD_NMETHOD_STUBS_AT) - blob->start,
        };

        const Nmethod *nmethod = &blob->nmethod;
        uint64_t end = address + layout_get(layout, header, FIELD_BLOB_SIZE);
        return nmethod->metadata <= nmethod->scopes && nmethod->scopes <= nmethod->pcs &&
               nmethod->pcs <= nmethod->pcs_end && nmethod->pcs_end <= end;
}

static BlobKind kind_of_name(const char *name) {
        static const char *const adapters[] = { "adapters", "vtable chunks", "InlineCacheBuffer" };

        FOREACH_ARRAY (adapter, adapters, G_N_ELEMENTS(adapters))
                if (strstr(name, *adapter))
                        return BLOB_ADAPTERS;
        return g_str_equal(name, "Interpreter")   ? BLOB_INTERPRETER :
               strstr(name, "continuation stubs") ? BLOB_CONTINUATIONS :
                                                    BLOB_STUBS;
}

static bool
read_stubs(Blob *blob, const Layout *layout, Target *target, uint64_t address, const uint8_t *header) {
        size_t name_at = layout->offsets[FIELD_BLOB_NAME];
        char name[96];

        entry_add_witness(&blob->entry, address + name_at, header + name_at, sizeof(uint64_t));
        jvm_read_string(target, layout_get(layout, header, FIELD_BLOB_NAME), name, sizeof(name));

        blob->kind = kind_of_name(name);

        /* These do the work of library methods, so they are not hidden. */
        bool has_routines = blob->kind == BLOB_STUBS && g_str_has_prefix(name, "StubRoutines");

        blob->is_permanent = blob->kind == BLOB_INTERPRETER || blob->kind == BLOB_ADAPTERS || has_routines;
        blob->n_pushed = arch_hotspot->pushed_for(name);
        blob->frame = stub_frame_new(blob, has_routines ? "StubRoutines" : name,
                                     has_routines ? FRAME_NATIVE : FRAME_PLUMBING);
        return name[0] != '\0' && survey(blob, layout, target, has_routines);
}

Blob *blob_read(const Layout *layout, const CodeCache *cache, Target *target, uint64_t address) {
        const CodeHeap *heap = code_cache_find(cache, address);
        uint64_t block = heap ? find_block(heap, target, address) : 0;
        size_t header_at = layout->sizes[TYPE_BLOCK];
        uint8_t bytes[2 * STRUCT_SIZE_MAX] = {}, *header = bytes + header_at;

        if (block == 0 || !target_read(target, block, bytes, header_at + layout->sizes[TYPE_BLOB]))
                return NULL;

        bool is_nmethod = layout_get(layout, header, FIELD_BLOB_HEADER_SIZE) == layout->sizes[TYPE_NMETHOD];
        if (is_nmethod && !target_read(target, block, bytes, header_at + layout->sizes[TYPE_NMETHOD]))
                return NULL;

        g_autoptr(Blob) blob = g_new(Blob, 1);
        uint64_t frame_size = layout_get(layout, header, FIELD_BLOB_FRAME_WORDS) * sizeof(uint64_t);
        *blob = (Blob){
                .entry.witnesses = blob->witnesses,
                .start = layout_get(layout, header, FIELD_BLOB_CODE_BEGIN),
                .end = layout_get(layout, header, FIELD_BLOB_CODE_END),
                .frame_size = frame_size <= FRAME_SIZE_MAX ? frame_size : 0, /* -1 stands for none */
        };
        entry_account(&blob->entry, sizeof(Blob));

        uint64_t size = layout_get(layout, header, FIELD_BLOB_SIZE), blob_address = block + header_at;
        if (layout_get(layout, bytes, FIELD_BLOCK_USED) != 1 || size > BLOB_SIZE_MAX ||
            blob->start < blob_address || address < blob->start || address >= blob->end ||
            blob->end - blob_address > size)
                return NULL;

        size_t used_at = layout->offsets[FIELD_BLOCK_USED];
        entry_add_witness(&blob->entry, block + used_at, bytes + used_at, 1);

        bool sound = is_nmethod ? read_nmethod(blob, layout, blob_address, header) &&
                                          survey(blob, layout, target, false) :
                                  read_stubs(blob, layout, target, blob_address, header);
        return sound ? g_steal_pointer(&blob) : NULL;
}

void blob_free(Blob *blob) {
        FOREACH_ARRAY (key, blob->sites, blob->n_sites) {
                FOREACH_ARRAY (frame, key->site->frames, key->site->n_frames)
                        method_unref((*frame)->method);
                g_free(key->site);
        }
        FOREACH_ARRAY (stub, blob->stubs, blob->n_stubs)
                g_free(stub->frame);

        g_clear_pointer(&blob->method, method_unref);
        g_free(blob->stretches);
        g_free(blob->sites);
        g_free(blob->stubs);
        g_free(blob->frame);
        g_free(blob);
}

const Shape *blob_find_shape(const Blob *blob, uint32_t offset) {
        size_t n = PARTITION_POINT(i, blob->n_stretches, blob->stretches[i].start <= offset);

        return n > 0 && offset < blob->stretches[n - 1].end ? blob->stretches[n - 1].shape : NULL;
}

const Site *blob_find_site(const Blob *blob, uint32_t offset) {
        size_t n = PARTITION_POINT(i, blob->n_sites, blob->sites[i].start <= offset);

        return n > 0 && offset < blob->sites[n - 1].site->end ? blob->sites[n - 1].site : NULL;
}

const Stub *blob_find_stub(const Blob *blob, uint32_t offset) {
        size_t n = PARTITION_POINT(i, blob->n_stubs, blob->stubs[i].start <= offset);

        return n > 0 && offset < blob->stubs[n - 1].end ? &blob->stubs[n - 1] : NULL;
}
