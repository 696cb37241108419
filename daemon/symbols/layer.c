/* Asks a worker about a batch of places in one file, and gives it the file first if need be. */

#include <fcntl.h>
#include <string.h>

#include "common/log.h"
#include "daemon/status/status.h"
#include "daemon/symbols/debug-file.h"
#include "daemon/symbols/image.h"

#define WANTED_MAX 16384

#define JIT_MAP_RECHECK (2 * NSEC_PER_SEC)
#define NO_WORKER_RETRY NSEC_PER_SEC
#define FAILURE_RETRY (2 * NSEC_PER_SEC)
#define FAILURE_BACKOFF_MAX 7

STATUS_COUNTER(symbols, places, "Places in code that were looked up");

typedef struct AskJob {
        Job job;
        Symbols *symbols;
        Layer *layer;
        unsigned generation;
        Thread *asker;
        MappedFile *file;

        Worker *worker;
        Request request;
        FileIdentity identity;
        Locator *locator;
        char *download_folder;
        GArray *places;
        bool is_jit, must_open, may_be_replaced;

        int result;
        GPtrArray *replies; /* of GBytes */
        bool opened, is_system_file;
        OpenReply about; /* of the file, with the wish of its latest companion */
} AskJob;

typedef struct CloseJob {
        Job job;
        Worker *worker;
        WorkerCall call;
} CloseJob;

static const ReplyHeader *header_of(GBytes *reply) {
        return g_bytes_get_data(reply, NULL);
}

/* Returns 1 if the worker took the file, 0 if it refused it, or the failure of the call. */
static int hand_over(AskJob *ask, RequestType type, int fd) {
        /* Unpacked DWARF goes to a nameless file, where the kernel can page it out. */
        _cleanup_close_ int scratch_fd =
                ask->request.kind == SOURCE_DWARF ?
                        open("/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600) :
                        -EBADF;
        WorkerCall call = { ask->request, .fds = { fd, scratch_fd }, .n_fds = scratch_fd >= 0 ? 2 : 1 };
        g_autoptr(GBytes) bytes = NULL;
        OpenReply *about = &ask->about;

        call.request.type = type;
        int r = worker_call(ask->worker, &call, &bytes);
        if (r < 0)
                return r;
        if (g_bytes_get_size(bytes) != sizeof(OpenReply))
                return -EBADMSG;

        const OpenReply *reply = g_bytes_get_data(bytes, NULL);
        if (reply->header.error != 0)
                return 0;

        if (type == REQUEST_OPEN)
                memcpy(about->build_id, reply->build_id, sizeof(about->build_id) - 1);
        memcpy(about->wanted_build_id, reply->wanted_build_id, sizeof(about->wanted_build_id) - 1);
        memcpy(about->wanted_name, reply->wanted_name, sizeof(about->wanted_name) - 1);
        about->has_dwarf |= reply->has_dwarf;
        return 1;
}

static int offer_companion(void *ask, int fd) {
        return hand_over(ask, REQUEST_COMPANION, fd);
}

static int open_source(AskJob *ask) {
        _cleanup_(located_clear) Located located = LOCATED_NONE;

        int r = ask->request.kind == SOURCE_PERF_MAP ? locate_perf_map(ask->locator, &located) :
                                                       locate_mapped_file(ask->locator, &located);
        if (r < 0 || (!ask->is_jit && !file_has_same_contents(&located.identity, &ask->identity)))
                return -ENOENT;

        _cleanup_close_ int fd = fd_reopen(located.fd);
        if (fd < 0)
                return -ENOENT;

        r = hand_over(ask, REQUEST_OPEN, fd);
        if (r <= 0)
                return r ?: -ENOEXEC;
        ask->opened = true;
        ask->is_system_file = located.is_system_file;

        /* A system file is held for long, so its debug file must pin no container's mount either. */
        for (unsigned i = 0; i < COMPANIONS_MAX && r > 0; i++)
                r = debug_file_search(ask->locator, located.is_system_file, &ask->about,
                                      ask->download_folder, offer_companion, ask);
        return MIN(r, 0);
}

static int look_up(AskJob *ask) {
        WorkerCall call = { ask->request };

        g_ptr_array_set_size(ask->replies, 0);
        for (size_t done = 0; done < ask->places->len;) {
                GBytes *reply;

                call.places = &g_array_index(ask->places, uint64_t, done);
                call.n_places = MIN(ask->places->len - done, WORKER_PLACES_MAX);
                int r = worker_call(ask->worker, &call, &reply);
                if (r < 0)
                        return r;
                g_ptr_array_add(ask->replies, reply);

                const ReplyHeader *header = header_of(reply);
                if (header->error == -ESTALE)
                        return -ESTALE;
                if (header->error != 0 || header->n_places == 0 || header->n_places > call.n_places)
                        return -EBADMSG;
                done += header->n_places;
        }
        return 0;
}

static void ask_run(Job *job) {
        AskJob *ask = (AskJob *) job;

        /* A failure is no matter: a map that was only deleted is still being written. */
        if (ask->may_be_replaced)
                open_source(ask);

        ask->result = ask->must_open ? -ESTALE : look_up(ask);
        if (ask->result == -ESTALE)
                ask->result = open_source(ask) ?: look_up(ask);
}

static int add_replies(const AskJob *ask) {
        Layer *layer = ask->layer;
        const Image *image = layer->image;
        const uint64_t *places = (const uint64_t *) ask->places->data;
        SpanOrigin origin = {
                .file = image->path,
                .build_id = image->build_id,
                .kind = ask->is_jit ? FRAME_MANAGED : FRAME_NATIVE,
                .functions = layer == &image->detail ? &image->code.spans : NULL,
        };

        FOREACH_POINTER (GBytes, reply, ask->replies) {
                const ReplyHeader *header = header_of(reply);

                int r = spans_add_reply(&layer->spans, &origin, places, header->n_places,
                                        (const uint8_t *) (header + 1),
                                        g_bytes_get_size(reply) - sizeof(*header));
                if (r < 0)
                        return r;
                places += header->n_places;
        }
        return 0;
}

/* The file is held for as long as a process of the container that it was opened through has use for it. */
static void update_holder(Layer *layer, const AskJob *ask, nsec_t now) {
        const Namespace *mounts = ask->asker->namespaces[NAMESPACE_MNT];
        Identity identity = mounts ? mounts->id : (Identity){};

        if (ask->opened) {
                layer->open = true;
                layer->opened = now;
                layer->pins_mount = !ask->is_system_file;
                layer->holder_mounts = identity;
        } else if (!layer->open || memcmp(&identity, &layer->holder_mounts, sizeof(identity)) != 0)
                return;

        g_clear_pointer(&layer->holder, process_unref);
        layer->holder = layer->pins_mount ? g_rc_box_acquire(ask->asker->process) : NULL;
        layer->orphaned = layer->holder && !process_live_thread(layer->holder) ? now : 0;
}

static void handle_failure(Layer *layer, const AskJob *ask, int r, nsec_t now) {
        if (r == -ENOENT && ask->is_jit)
                layer->retry_at = now + JIT_MAP_RECHECK;
        else if (r == -ENOENT)
                binding_set_unreachable(binding_of(ask->file));
        else if (r == -ENOEXEC && layer->kind == SOURCE_ELF)
                layer->image->is_foreign = true;
        else if (r == -EAGAIN)
                layer->retry_at = now + NO_WORKER_RETRY;
        else if (r != -ESTALE) {
                /* It may have been a slow disk, so the file gets more chances, ever more rarely. */
                layer->retry_at = now + (FAILURE_RETRY << 2 * MIN(layer->n_failures, FAILURE_BACKOFF_MAX));
                log_full(layer->n_failures++ == 0 && r != -ENOEXEC ? LOG_NOTICE : LOG_DEBUG, r,
                         "The worker could not read %s: %m", layer->image->path);
        }
}

static void ask_finish(Job *job) {
        AskJob *ask = (AskJob *) job;
        Layer *layer = ask->layer;
        Image *image = layer->image;
        nsec_t now = clock_now(CLOCK_MONOTONIC);
        int r = ask->result;

        if (ask->opened && ask->generation == layer->generation)
                layer->must_reopen = false;
        if (ask->opened && layer->kind == SOURCE_ELF) {
                if (!image->build_id && build_id_is_valid(ask->about.build_id))
                        image->build_id = g_strdup(ask->about.build_id);
                image->has_dwarf = ask->about.has_dwarf;
        }
        if (ask->opened && build_id_is_valid(ask->about.wanted_build_id))
                image_fetch_debug_file(ask->symbols, image, ask->about.wanted_build_id);
        update_holder(layer, ask, now);

        if (r >= 0 && ask->generation == layer->generation)
                r = add_replies(ask);
        if (r < 0)
                handle_failure(layer, ask, r, now);

        if (layer->kind == SOURCE_DWARF) {
                ask->symbols->n_detail_jobs--;
                ask->symbols->detail_busy_since = now;
        }
        layer->asking = false;

        g_ptr_array_unref(ask->replies);
        g_array_unref(ask->places);
        g_free(ask->locator);
        g_free(ask->download_folder);
        worker_unref(ask->worker);
        mapped_file_unref(ask->file);
        thread_unref(ask->asker);
        image_unref(image);
        g_free(ask);
}

static int place_compare(const void *a, const void *b) {
        return CMP(*(const uint64_t *) a, *(const uint64_t *) b);
}

/* Ascending, each once, and less those that were answered meanwhile. */
static GArray *open_places(const Layer *layer) {
        GArray *places = g_array_new(false, false, sizeof(uint64_t));
        GHashTableIter iterator;
        void *key;

        g_hash_table_iter_init(&iterator, layer->wanted);
        while (g_hash_table_iter_next(&iterator, &key, NULL)) {
                uint64_t place = GPOINTER_TO_SIZE(key);

                if (!spans_find(&layer->spans, place))
                        g_array_append_val(places, place);
        }
        g_array_sort(places, place_compare);
        return places;
}

static Worker *worker_of(const Symbols *symbols, const Layer *layer) {
        return worker_ref(layer->kind == SOURCE_DWARF ? symbols->background_worker : symbols->worker);
}

void layer_ask(Symbols *symbols, Layer *layer) {
        g_autoptr(GArray) places = open_places(layer);
        MappedFile *file = layer->asker_mapping.file;
        bool is_detail = layer->kind == SOURCE_DWARF;

        if (places->len == 0 || symbols->now < layer->retry_at)
                return;
        status_add(&symbols_places, places->len);

        AskJob *ask = g_new(AskJob, 1);
        *ask = (AskJob){
                .job = { .lane = file ? LANE(is_detail ? LANE_DETAIL : LANE_DEVICE, file->dev) :
                                        LANE(LANE_PROCESS, layer->asker->process->pid),
                         .slow = is_detail,
                         .routine = !layer_is_jit(layer) &&
                                    (layer->open || symbols_expect_to_last(symbols, file)),
                         .run = ask_run,
                         .finish = ask_finish },
                .symbols = symbols,
                .layer = layer,
                .generation = layer->generation,
                .asker = thread_ref(layer->asker),
                .file = mapped_file_ref(file),
                .worker = worker_of(symbols, layer),
                .request = { REQUEST_LOOK_UP, layer->kind, layer->source },
                .identity = layer->image->identity,
                .locator = locator_new(layer->asker, &layer->asker_mapping),
                .download_folder = g_strdup(symbols->download_folder),
                .places = g_steal_pointer(&places),
                .is_jit = layer_is_jit(layer),
                .must_open = !layer->open || layer->must_reopen,
                .may_be_replaced =
                        layer_is_jit(layer) && layer->open && symbols->now > layer->opened + JIT_MAP_RECHECK,
                .result = -ENOENT,
                .replies = g_ptr_array_new_with_free_func((GDestroyNotify) g_bytes_unref),
        };

        if (is_detail && symbols->n_detail_jobs++ == 0)
                symbols->detail_busy_since = symbols->now;
        layer->image->n_refs++;
        layer->asking = true;
        layer->asked = symbols->now;
        offload_submit(symbols->offload, &ask->job);
}

static void layer_forget_asker(Layer *layer) {
        g_clear_pointer(&layer->asker, thread_unref);
        g_clear_pointer(&layer->asker_mapping.file, mapped_file_unref);
}

void layer_forget_wanted(Layer *layer) {
        g_clear_pointer(&layer->wanted, g_hash_table_unref);
        layer_forget_asker(layer);
}

bool layer_want(Symbols *symbols, Layer *layer, uint64_t place, Thread *thread, const Mapping *mapping) {
        if (symbols->now < layer->retry_at)
                return false;

        if (!layer->wanted) {
                layer->wanted = g_hash_table_new(NULL, NULL);
                layer->image->n_refs++;
                g_ptr_array_add(symbols->wanting, layer);
        }

        /* A live process is the surest way to the file. */
        if (!layer->asker || (layer->asker->exited && !thread->exited)) {
                layer_forget_asker(layer);
                layer->asker = thread_ref(thread);
                layer->asker_mapping = *mapping;
                mapped_file_ref(mapping->file);
        }

        /* Past the limit, the sample asks again when this batch is in. */
        if (g_hash_table_size(layer->wanted) < WANTED_MAX)
                g_hash_table_add(layer->wanted, GSIZE_TO_POINTER(place));
        return true;
}

static void close_run(Job *job) {
        CloseJob *close = (CloseJob *) job;
        g_autoptr(GBytes) reply = NULL;

        worker_call(close->worker, &close->call, &reply);
}

static void close_finish(Job *job) {
        worker_unref(((CloseJob *) job)->worker);
        g_free(job);
}

void layer_close(Symbols *symbols, Layer *layer) {
        CloseJob *close = g_new(CloseJob, 1);
        bool is_detail = layer->kind == SOURCE_DWARF;

        /* The background worker can be busy for longer than a container's file may be held. */
        *close = (CloseJob){
                .job = { .lane = LANE(LANE_WORKER, is_detail),
                         .slow = true,
                         .routine = true,
                         .run = close_run,
                         .finish = close_finish },
                .worker = worker_of(symbols, layer),
                .call = { { REQUEST_CLOSE, layer->kind, layer->source },
                          .urgent = is_detail && layer->pins_mount },
        };
        layer->open = false;
        g_clear_pointer(&layer->holder, process_unref);
        offload_submit(symbols->offload, &close->job);
}
