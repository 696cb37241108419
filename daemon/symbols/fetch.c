/* Fetches a missing debug file in the background. Samples go on without it, and later ones get its names. */

#include "daemon/status/status.h"
#include "daemon/symbols/downloads.h"
#include "daemon/symbols/image.h"

#define FETCH_RETRY NSEC_PER_HOUR

STATUS_COUNTER(symbols, downloads, "Debug files that were fetched from a debuginfod server");

typedef struct FetchJob {
        Job job;
        Image *image;
        char *folder, *urls, *build_id;
        int result;
} FetchJob;

static void fetch_run(Job *job) {
        FetchJob *fetch = (FetchJob *) job;

        fetch->result = download_debug_file(fetch->folder, fetch->urls, fetch->build_id);
        if (fetch->result >= 0 || fetch->result == -ENOENT)
                status_feature_on("debuginfod");
        else
                status_feature_off("debuginfod", "the last download failed: %s", g_strerror(-fetch->result));
}

static void fetch_finish(Job *job) {
        FetchJob *fetch = (FetchJob *) job;
        Image *image = fetch->image;

        if (fetch->result >= 0) {
                image_forget_spans(image);
                image->code.must_reopen = image->detail.must_reopen = true;
                /* The file may want another in turn, but one that is of no use must not be fetched for ever.
                 */
                if (++image->n_downloads < COMPANIONS_MAX)
                        image->fetch_at = 0;
                status_add(&symbols_downloads, 1);
        }

        image_unref(image);
        g_free(fetch->folder);
        g_free(fetch->urls);
        g_free(fetch->build_id);
        g_free(fetch);
}

void image_fetch_debug_file(Symbols *symbols, Image *image, const char *build_id) {
        if (!symbols->debuginfod_urls || symbols->now < image->fetch_at)
                return;

        FetchJob *fetch = g_new(FetchJob, 1);
        *fetch = (FetchJob){
                .job = { .lane = LANE(LANE_DOWNLOADS, 0),
                         .slow = true,
                         .run = fetch_run,
                         .finish = fetch_finish },

                .image = image,
                .folder = g_strdup(symbols->download_folder),
                .urls = g_strdup(symbols->debuginfod_urls),
                .build_id = g_strdup(build_id),
                .result = -EBUSY,
        };
        image->n_refs++;
        image->fetch_at = symbols->now + FETCH_RETRY;
        offload_submit(symbols->offload, &fetch->job);
}

void symbols_configure_downloads(Symbols *symbols, const Config *config) {
        g_free(symbols->debuginfod_urls);
        symbols->debuginfod_urls =
                config->debuginfod_urls[0] ? g_strjoinv(" ", config->debuginfod_urls) : NULL;
        symbols->download_folder =
                symbols->download_folder ?: g_build_filename(config->state_dir, "debuginfod", NULL);

        if (symbols->debuginfod_urls)
                status_feature_on("debuginfod");
        else
                status_feature_absent("debuginfod", "`debuginfod_urls` in perfd.conf is empty");
}
