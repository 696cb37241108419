/* Asks the worker, once for each file, whether it defines the first symbol of any list that is sought. */

#include <string.h>

#include "daemon/symbols/image.h"

#define SEEK_RETRY (2 * NSEC_PER_SEC)

typedef struct SeekJob {
        Job job;
        Image *image;
        Worker *worker;
        Locator *locator;
        FileIdentity identity;
        GPtrArray *lists;

        int result;
        Exports *exports;
} SeekJob;

/* Succeeds with NULL if the file defines none of them. */
static int ask(const SeekJob *seek, int fd, const char *const *names, size_t n_names, Exports **ret) {
        uint64_t words[WORKER_PLACES_MAX] = {};
        char *next = (char *) words;
        g_autoptr(GBytes) reply = NULL;

        FOREACH_ARRAY (name, names, n_names) {
                g_assert(next + strlen(*name) + 2 <= (char *) words + sizeof(words));
                next = stpcpy(next, *name) + 1;
        }

        WorkerCall call = { { REQUEST_EXPORTS }, words, G_N_ELEMENTS(words), { fd }, 1 };
        int r = worker_call(seek->worker, &call, &reply);
        if (r >= 0)
                *ret = exports_new(reply);
        return r;
}

static int seek_in_file(SeekJob *seek, int fd) {
        g_autoptr(GPtrArray) firsts = g_ptr_array_new();
        Exports *found = NULL;
        unsigned i = 0;

        FOREACH_ARRAY (list, seek->lists->pdata, seek->lists->len)
                g_ptr_array_add(firsts, *(char **) *list);

        int r = ask(seek, fd, (const char *const *) firsts->pdata, firsts->len, &found);
        if (!found)
                return r;
        while (i < firsts->len && !exports_find(found, firsts->pdata[i]))
                i++;
        exports_unref(found);
        if (i == firsts->len)
                return 0;

        r = ask(seek, fd, seek->lists->pdata[i], g_strv_length(seek->lists->pdata[i]), &seek->exports);
        if (seek->exports)
                seek->exports->list = i;
        return r;
}

static void seek_run(Job *job) {
        SeekJob *seek = (SeekJob *) job;
        _cleanup_(located_clear) Located located = LOCATED_NONE;

        if (locate_mapped_file(seek->locator, &located) < 0 ||
            !file_has_same_contents(&located.identity, &seek->identity))
                return;

        _cleanup_close_ int fd = fd_reopen(located.fd);
        if (fd >= 0)
                seek->result = seek_in_file(seek, fd);
}

static void seek_finish(Job *job) {
        SeekJob *seek = (SeekJob *) job;
        Image *image = seek->image;

        image->seeking = false;
        image->seek_at = seek->result == -EAGAIN ? clock_now(CLOCK_MONOTONIC) + SEEK_RETRY : INT64_MAX;
        image->exports = seek->exports;
        if (image->exports)
                image->exports->path = g_strdup(image->path);

        image_unref(image);
        worker_unref(seek->worker);
        g_ptr_array_unref(seek->lists);
        g_free(seek->locator);
        g_free(seek);
}

void image_seek_exports(Symbols *symbols, Image *image, const Thread *thread, const Mapping *mapping) {
        image->seek_at = INT64_MAX;
        if (symbols->sought->len == 0 || mapped_file_is_vdso(mapping->file))
                return;

        SeekJob *seek = g_new(SeekJob, 1);
        *seek = (SeekJob){
                .job = { .lane = LANE(LANE_DEVICE, mapping->file->dev),
                         .routine = symbols_expect_to_last(symbols, mapping->file),
                         .run = seek_run,
                         .finish = seek_finish },
                .image = image,
                .worker = worker_ref(symbols->worker),
                .locator = locator_new(thread, mapping),
                .identity = image->identity,
                .lists = g_ptr_array_ref(symbols->sought),
                .result = -EAGAIN,
        };
        image->seeking = true;
        image->n_refs++;
        offload_submit(symbols->offload, &seek->job);
}

void symbols_seek_exports(Symbols *symbols, const char *const *names) {
        g_ptr_array_add(symbols->sought, (void *) names);
}
