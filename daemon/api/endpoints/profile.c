/* /profile and /debug/pprof/profile */
#include "daemon/api/encode/compress.h"
#include "daemon/api/encode/flame.h"
#include "daemon/api/encode/pprof.h"
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/web/web.h"

#define SECONDS_DEFAULT 30
#define SECONDS_MAX 300 /* older samples may no longer be kept by the second */

/* How often, and for how long, to look whether the collector has handed over a window's last samples. */
#define SETTLE_INTERVAL (250 * NSEC_PER_MSEC)
#define SETTLE_TRIES 12

typedef struct Job Job;

typedef struct Format {
        const char *name;
        uint64_t max_nodes;
        void (*prepare)(const Request *request, Selection *selection);
        int (*reply)(Request *request, Job *job);
} Format;

struct Job {
        Store *store;
        const Format *format;
        Selection *selection;
        uint64_t max_nodes;
        unsigned n_waits;
        Profile *profile;
};

static void job_free(Job *job) {
        g_clear_pointer(&job->selection, selection_free);
        g_clear_pointer(&job->profile, profile_free);
        g_free(job);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

static void keep_all_groups(const Request *request, Selection *selection) {
        if (!request_parameter(request, "limit"))
                selection->limit = SIZE_MAX;
}

static void prepare_folded(const Request *request, Selection *selection) {
        keep_all_groups(request, selection);
        selection_group_by(selection, "comm");
}

static void prepare_html(const Request *request, Selection *selection) {
        if (!selection->by)
                selection_group_by(selection, "comm");
}

static void prepare_pprof(const Request *request, Selection *selection) {
        keep_all_groups(request, selection);
        if (!selection->by)
                selection_group_by(selection, "cgroup,comm,service_name");
        selection->binaries = true;
        selection->lines |= !request_parameter(request, "lines");
}

static BodyStream profile_to_json(const Request *request, Job *job, const Wrapping *page) {
        json_object *head = reply_object_new(request_caller(request));

        json_set_extent(head, &job->profile->extent);
        json_set_string(head, "unit", job->profile->extent.unit);
        return rows_to_stream(
                row_writer_of_profile(g_steal_pointer(&job->profile), job->selection, head, page));
}

static int reply_json(Request *request, Job *job) {
        return request_reply_stream(request, "application/json", profile_to_json(request, job, NULL));
}

static bool folded_write(void *folder, GString *text) {
        return folder_write(folder, text);
}

static int reply_folded(Request *request, Job *job) {
        size_t size = job->profile->n_nodes * sizeof(ProfileNode);
        Folder *folder = folder_new(g_steal_pointer(&job->profile), job->selection);

        return request_reply_stream(
                request, "text/plain; charset=utf-8",
                (BodyStream){ folded_write, folder, (GDestroyNotify) folder_free, size });
}

static int reply_pprof(Request *request, Job *job) {
        g_autoptr(GBytes) plain = profile_to_pprof(job->profile);

        request_set_header(request, "Content-Disposition", "attachment; filename=\"profile.pb.gz\"");
        return request_reply(request, CONTENT_TYPE_PACKED, bytes_compress(plain, CODING_GZIP));
}

static int reply_html(Request *request, Job *job) {
        g_autoptr(GString) title = g_string_new(job->selection->event);
        g_autoptr(GArray) parameters = request_selection_parameters(request);

        FOREACH_ARRAY (parameter, (const Parameter *) parameters->data, parameters->len)
                if (!g_strv_contains((const char *[]){ "from", "until", "event", NULL }, parameter->name))
                        g_string_append_printf(title, " %s=%s", parameter->name, parameter->value);

        /* The page brings the rest of its policy, since it must also work as a file. */
        request_set_header(request, "Content-Security-Policy", "frame-ancestors 'none'");

        g_autofree char *before = web_standalone_begin(title->str);
        return request_reply_stream(
                request, "text/html; charset=utf-8",
                profile_to_json(request, job, &(Wrapping){ before, WEB_STANDALONE_END }));
}

static const Format formats[] = {
        { "json", FLAME_NODES_DEFAULT, NULL, reply_json },
        { "folded", 0, prepare_folded, reply_folded },
        { "html", FLAME_NODES_DEFAULT, prepare_html, reply_html },
        { "pprof", 0, prepare_pprof, reply_pprof },
};

static int job_new(const Request *request, Store *store, const char *format_name, Job **ret, Error *error) {
        g_autoptr(Job) job = g_new0(Job, 1);

        FOREACH_ARRAY (format, formats, G_N_ELEMENTS(formats))
                if (strcmp(format->name, format_name) == 0)
                        *job = (Job){ store, format, .max_nodes = format->max_nodes };
        if (!job->format)
                return error_set(error, EINVAL, "format must be json, folded, pprof or html, not \"%s\"",
                                 format_name);

        int r = request_parameter_unsigned(request, "max_nodes", 0, UINT32_MAX, &job->max_nodes, error);
        if (r >= 0)
                r = request_selection(request, store, &job->selection, error);
        if (r < 0)
                return r;

        if (job->format->prepare)
                job->format->prepare(request, job->selection);
        *ret = g_steal_pointer(&job);
        return 0;
}

static int job_run(Request *request, Job *job, Error *error) {
        int r = query_profile(job->store, job->selection, job->max_nodes, &job->profile, error);

        return r < 0 ? r : job->format->reply(request, job);
}

int serve_profile(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        g_autoptr(Job) job = NULL;

        int r = job_new(request, api->store, request_parameter(request, "format") ?: "json", &job, error);
        return r < 0 ? r : job_run(request, job, error);
}

/* Whether the store has anything from after the selection's end. That is surer than adding up the second
 * before, whose pieces are each off by nanoseconds. Also checks its labels and event. */
static int job_is_due(const Job *job, Error *error) {
        Selection after = *job->selection;
        g_autoptr(Groups) groups = NULL;

        after.from = after.until;
        after.until += NSEC_PER_SEC;
        after.top = 0;
        after.limit = 1;

        int r = query_groups(job->store, &after, &groups, error);
        return r < 0 ? r : groups->extent.covered > 0;
}

static int serve_when_due(Request *request, void *userdata, Error *error) {
        Job *job = userdata;

        if (job->n_waits++ < SETTLE_TRIES && job_is_due(job, NULL) <= 0)
                return request_wait(request, SETTLE_INTERVAL, serve_when_due, job,
                                    (GDestroyNotify) job_free);
        return job_run(request, job, error);
}

int serve_next_profile(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        uint64_t seconds = SECONDS_DEFAULT;
        g_autoptr(Job) job = NULL;

        if (request_parameter(request, "from") || request_parameter(request, "until"))
                return error_set(
                        error, EINVAL,
                        "this takes seconds, not from or until; for the past, use /profile?format=pprof");

        int r = request_parameter_unsigned(request, "seconds", 1, SECONDS_MAX, &seconds, error);
        if (r >= 0)
                r = job_new(request, api->store, "pprof", &job, error);
        if (r >= 0)
                r = job_is_due(job, error); /* so that a mistake is reported now, not after the wait */
        if (r < 0)
                return r;

        /* The store counts in whole seconds, and the one under way holds samples from before the request. */
        nsec_t now = clock_now(CLOCK_REALTIME);
        job->selection->from = now - now % NSEC_PER_SEC + NSEC_PER_SEC;
        job->selection->until = job->selection->from + (nsec_t) seconds * NSEC_PER_SEC;

        nsec_t delay = job->selection->until - now + SETTLE_INTERVAL;
        return request_wait(request, delay, serve_when_due, g_steal_pointer(&job),
                            (GDestroyNotify) job_free);
}
