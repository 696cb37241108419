/* Which files hold a runtime, which processes run it, and for how long their state is kept. */

#include "common/text.h"
#include "daemon/perf/event.h"
#include "daemon/runtimes/instance.h"
#include "daemon/status/status.h"

#define SURVEY_INTERVAL NSEC_PER_SEC
#define SURVEY_PATIENCE (3 * NSEC_PER_SEC)

#define IDLE_KEEP (5 * NSEC_PER_MINUTE)
#define GONE_KEEP (2 * NSEC_PER_SEC)
#define INSTANCES_MAX 8192
#define MODULE_SIZE_BASE (6 * MIB)
#define MODULE_SIZE_PER_CPU (512 * KIB)

STATUS_GAUGE(runtimes, processes, "Processes in which a language runtime is being followed");
STATUS_GAUGE(runtimes, cache_bytes, "Memory of what is known about them");
STATUS_COUNTER(runtimes, evictions, "Times that all that was known about one was dropped to make room");

static char *version_feature(const RuntimeModule *module) {
        return g_strconcat(module->name, "_version", NULL);
}

static void unknown_version_add(const KnownFile *file, const char *reason) {
        g_autofree char *feature = version_feature(file->public.module);
        g_autofree char *path = text_printable(file->public.exports->path);

        file->runtimes->n_unknown_files[file->index]++;
        status_feature_off(feature, "%s has native frames only: %s", path, reason);
}

static void unknown_version_remove(const KnownFile *file) {
        g_autofree char *feature = version_feature(file->public.module);

        if (--file->runtimes->n_unknown_files[file->index] == 0)
                status_feature_forget(feature);
}

void runtime_reject(RuntimeProcess *process, const char *reason) {
        Instance *instance = (Instance *) process;

        if (!instance->is_rejected)
                unknown_version_add(instance_file(instance), reason);
        instance->is_rejected = true;
}

static void known_file_free(void *p) {
        KnownFile *file = p;
        const RuntimeModule *module = file->public.module;

        if (file->is_usable && module->close_file)
                module->close_file(&file->public);
        if (!file->is_usable)
                unknown_version_remove(file);
        g_free(file);
}

static const KnownFile *known_file_of(Runtimes *runtimes, Exports *exports) {
        if (exports->attachment.data)
                return exports->attachment.data;

        const RuntimeModule *module = runtime_modules[exports->list];
        KnownFile *file = g_new(KnownFile, 1);
        Error error;

        *file = (KnownFile){ { module, exports }, runtimes, exports->list };
        exports->attachment = (Attachment){ file, known_file_free };

        file->is_usable = module->open_file(&file->public, &error) >= 0;
        exports->is_plumbing = file->public.is_plumbing;
        file->capture_key =
                key_of_bytes(file->public.parameters, sizeof(file->public.parameters), file->index);
        if (!file->is_usable)
                unknown_version_add(file, error.message);
        else if (!module->capture || module->optional_capture)
                status_feature_on(module->name);
        return file;
}

static void instance_free(Instance *instance) {
        const RuntimeModule *module = instance->public.file->module;

        if (module->close_process)
                module->close_process(&instance->public);
        if (instance->is_rejected)
                unknown_version_remove(instance_file(instance));
        if (instance->is_wanted)
                g_ptr_array_remove_fast(instance->runtimes->wanting, instance);
        g_queue_unlink(&instance->runtimes->instances, &instance->link);
        g_queue_unlink(&instance->tenancy->instances, &instance->tenancy_link);
        instance->tenancy->surveyed = instance->tenancy->survey_at = 0;
        instance->tenancy->surprised = clock_now(CLOCK_MONOTONIC);
        exports_unref(instance->exports);
        g_free(instance);
}

static void tenancy_free(void *p) {
        Tenancy *tenancy = p;

        for (GList *link = tenancy->instances.head, *next; link; link = next) {
                next = link->next;
                instance_free(link->data);
        }
        g_free(tenancy);
}

static Tenancy *tenancy_of(Process *process) {
        if (!process->runtimes.data) {
                Tenancy *tenancy = g_new0(Tenancy, 1);

                tenancy->process = process;
                process->runtimes = (Attachment){ tenancy, tenancy_free };
        }
        return process->runtimes.data;
}

/* V8 maps a piece of its own file a second time, next to its JIT code. That is no second runtime. */
static const Mapping *largest_of_file(const Mappings *mappings, const Mapping *largest) {
        FOREACH_ARRAY (mapping, mappings->items, mappings->n)
                if (mapping->end - mapping->start > largest->end - largest->start && mapping->file &&
                    mapping->file->inode == largest->file->inode && mapping->file->dev == largest->file->dev)
                        largest = mapping;
        return largest;
}

static bool is_attached(const Tenancy *tenancy, const Exports *exports, uint64_t bias) {
        for (GList *link = tenancy->instances.head; link; link = link->next) {
                const Instance *known = link->data;

                if (known->exports == exports && known->public.bias == bias)
                        return true;
        }
        return false;
}

/* Returns whether the runtime is new to the process. */
static bool attach(Runtimes *runtimes, const AddressSpace *space, const Mapping *mapping, Exports *exports) {
        const KnownFile *file = known_file_of(runtimes, exports);
        uint64_t bias;

        if (!file->is_usable || !exports_bias(exports, mapping, &bias))
                return false;

        Tenancy *tenancy = tenancy_of(space->thread->process);
        if (is_attached(tenancy, exports, bias))
                return false;

        mapping = largest_of_file(space->mappings, mapping);
        if (!exports_bias(exports, mapping, &bias) || is_attached(tenancy, exports, bias) ||
            tenancy->instances.length >= RUNTIMES_PER_PROCESS_MAX ||
            runtimes->instances.length >= INSTANCES_MAX)
                return false;

        Instance *instance = g_new(Instance, 1);
        *instance = (Instance){
                .public = { &file->public, bias, .parameters = file->public.parameters },
                .runtimes = runtimes,
                .tenancy = tenancy,
                .exports = exports_ref(exports),
                .link.data = instance,
                .tenancy_link.data = instance,
                .used = space->time,
                .address = mapping->start,
                .dev = mapping->file->dev,
                .inode = mapping->file->inode,
                .is_executable = g_strcmp0(space->thread->process->exe, mapping->file->path) == 0,
        };
        g_queue_push_tail_link(&runtimes->instances, &instance->link);
        g_queue_push_tail_link(&tenancy->instances, &instance->tenancy_link);
        if (file->public.module->open_process)
                file->public.module->open_process(&instance->public);
        return true;
}

/* A stack of JIT code may never show the file that holds the JIT, so all files of the process are tried. */
static int survey(Runtimes *runtimes, const AddressSpace *space) {
        Tenancy *tenancy = tenancy_of(space->thread->process);
        const Mappings *mappings = space->mappings;
        bool pending = false, found = false;
        uint64_t sum = 0;

        if (space->time < tenancy->survey_at)
                return 0;

        FOREACH_ARRAY (mapping, mappings->items, mappings->n)
                sum += (uintptr_t) mapping->file;
        FOREACH_ARRAY (mapping, mappings->items, sum != tenancy->surveyed ? mappings->n : 0) {
                Exports *exports = NULL;

                pending |=
                        mapping->file && !symbols_find_exports(runtimes->symbols, space, mapping, &exports);
                found |= exports && attach(runtimes, space, mapping, exports);
        }
        if (found)
                return 1;

        nsec_t now = clock_now(CLOCK_MONOTONIC);
        tenancy->surveying_since = tenancy->surveying_since ?: now;
        if (pending && tenancy->instances.length == 0 && now < tenancy->surveying_since + SURVEY_PATIENCE)
                return -EAGAIN;

        if (!pending) {
                tenancy->surveyed = sum;
                tenancy->surveying_since = 0;
        }
        tenancy->survey_at = space->time + SURVEY_INTERVAL;
        return 0;
}

int runtimes_notice(Runtimes *runtimes, const AddressSpace *space, uint64_t address, const Code *code) {
        return code->exports ?
                       attach(runtimes, space, mappings_find(space->mappings, address), code->exports) :
                       survey(runtimes, space);
}

static int newest_first(const void *a, const void *b, void *userdata) {
        return CMP(((const Instance *) b)->used, ((const Instance *) a)->used);
}

void runtimes_sweep(Runtimes *runtimes, nsec_t now) {
        size_t sizes[CAPTURE_PROGRAMS_MAX] = {}, total = runtimes->frames_size;

        g_queue_sort(&runtimes->instances, newest_first, NULL);
        for (GList *link = runtimes->instances.head, *next; link; link = next) {
                Instance *instance = link->data;
                const KnownFile *file = instance_file(instance);
                size_t size =
                        file->public.module->sweep ? file->public.module->sweep(&instance->public, now) : 0;
                bool is_over = instance->is_stale || !process_live_thread(instance->tenancy->process);
                bool expired = now > instance->used + (is_over ? GONE_KEEP : IDLE_KEEP);
                bool crowded = size > 0 && sizes[file->index] > 0 &&
                               sizes[file->index] + size > runtimes->module_size_max;

                next = link->next;
                if ((expired || crowded) && !instance->is_being_read) {
                        status_add(&runtimes_evictions, !expired);
                        instance_free(instance);
                        continue;
                }
                sizes[file->index] += size;
                total += size;
        }

        status_set(&runtimes_processes, runtimes->instances.length);
        status_set(&runtimes_cache_bytes, (int64_t) total);
}

Runtimes *runtimes_new(Offload *offload, Symbols *symbols) {
        Runtimes *runtimes = g_new(Runtimes, 1);

        *runtimes = (Runtimes){
                .offload = offload,
                .symbols = symbols,
                .module_size_max = MODULE_SIZE_BASE + cpu_count_online() * MODULE_SIZE_PER_CPU,
                .wanting = g_ptr_array_new(),
                .frames = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .older_frames = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        };
        for (unsigned i = 0; runtime_modules[i]; i++) {
                g_assert(i < CAPTURE_PROGRAMS_MAX);
                symbols_seek_exports(symbols, runtime_modules[i]->symbols);
        }
        return runtimes;
}

void runtimes_stop(Runtimes *runtimes) {
        reads_discard(runtimes);
}

void runtimes_free(Runtimes *runtimes) {
        g_ptr_array_unref(runtimes->wanting);
        g_hash_table_unref(runtimes->frames);
        g_hash_table_unref(runtimes->older_frames);
        g_aligned_free(runtimes->runs);
        g_free(runtimes);
}
