#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "daemon/api/http/dispatch.h"
#include "daemon/api/http/lane.h"
#include "daemon/api/http/request.h"
#include "daemon/api/http/router.h"
#include "daemon/status/status.h"

#define WAITING_MAX 512
#define TRIM_AFTER_FAULTS 64

STATUS_COUNTER(http,
               overloaded_requests,
               "HTTP requests that were refused because too many were under way.");

/* Lanes keep callers apart by how far they are trusted, so that no crowd holds up those above it. */
typedef enum LaneKind {
        LANE_ANYONE,
        LANE_IDENTIFY,
        LANE_IDENTIFY_ROOT,
        LANE_RESTRICTED,
        LANE_RESTRICTED_QUICK,
        LANE_TRUSTED,
        LANE_TRUSTED_QUICK,
        LANE_ADMIN,
        LANE_KIND_COUNT,
} LaneKind;

static const LaneLimits lane_limits[LANE_KIND_COUNT] = {
        [LANE_ANYONE] = { .threads = 1, .threads_an_owner = 1, .jobs = 256, .jobs_an_owner = 64 },
        [LANE_IDENTIFY] = { 4, 1, 256, 64 },
        [LANE_IDENTIFY_ROOT] = { 2, 1, 256, 128 },
        [LANE_RESTRICTED] = { 2, 1, 64, 16 },
        [LANE_RESTRICTED_QUICK] = { 2, 1, 64, 16 },
        [LANE_TRUSTED] = { 3, 3, 256, 128 },
        [LANE_TRUSTED_QUICK] = { 2, 2, 256, 128 },
        [LANE_ADMIN] = { 3, 3, 128, 128 },
};

struct Dispatcher {
        Lane *lanes[LANE_KIND_COUNT];
        int wake_fd;
        atomic_bool stopping;

        pthread_mutex_t lock;
        pthread_cond_t resumed;
        unsigned n_suspended;
        GPtrArray *waiting; /* of Request */
};

Dispatcher *dispatcher_new(int wake_fd) {
        Dispatcher *dispatcher = g_new(Dispatcher, 1);

        *dispatcher = (Dispatcher){ .wake_fd = wake_fd,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .resumed = PTHREAD_COND_INITIALIZER,
                                    .waiting = g_ptr_array_new() };
        for (LaneKind kind = 0; kind < LANE_KIND_COUNT; kind++)
                dispatcher->lanes[kind] = lane_new(lane_limits[kind]);
        return dispatcher;
}

void dispatcher_free(Dispatcher *dispatcher) {
        FOREACH_ARRAY (lane, dispatcher->lanes, LANE_KIND_COUNT)
                lane_free(*lane);
        g_ptr_array_unref(dispatcher->waiting);
        g_free(dispatcher);
}

/* The request may be gone once this returns. */
static void request_resume(Request *request) {
        Dispatcher *dispatcher = request->dispatcher;

        MHD_resume_connection(request->handle);

        pthread_mutex_lock(&dispatcher->lock);
        dispatcher->n_suspended--;
        pthread_cond_signal(&dispatcher->resumed);
        pthread_mutex_unlock(&dispatcher->lock);
}

static void request_shed(Request *request) {
        status_add(&http_overloaded_requests, 1);
        request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
                       "too many requests are under way: send fewer at once, and try again");
        request_set_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
        request_resume(request);
}

static unsigned status_from_errno(int r) {
        switch (-r) {
        case EINVAL:
        case ERANGE:
                return MHD_HTTP_BAD_REQUEST;
        case EACCES:
        case EPERM:
                return MHD_HTTP_FORBIDDEN;
        case ENOENT:
                return MHD_HTTP_NOT_FOUND;
        case EEXIST:
                return MHD_HTTP_CONFLICT;
        case EMEDIUMTYPE:
                return MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
        case E2BIG:
        case ENOBUFS:
        case EOPNOTSUPP:
                return MHD_HTTP_UNPROCESSABLE_CONTENT;
        case EBUSY:
                return MHD_HTTP_TOO_MANY_REQUESTS;
        case ENOSYS:
                return MHD_HTTP_NOT_IMPLEMENTED;
        case ECANCELED:
        case ETIMEDOUT:
                return MHD_HTTP_SERVICE_UNAVAILABLE;
        default:
                return MHD_HTTP_INTERNAL_SERVER_ERROR;
        }
}

static void request_park(Request *request) {
        Dispatcher *dispatcher = request->dispatcher;

        /* A change that root has ordered is under way already, so its reply must not be shed. */
        pthread_mutex_lock(&dispatcher->lock);
        bool has_room = !dispatcher->stopping &&
                        (dispatcher->waiting->len < WAITING_MAX || request->route->access == ACCESS_ADMIN);
        if (has_room)
                g_ptr_array_add(dispatcher->waiting, request);
        pthread_mutex_unlock(&dispatcher->lock);

        if (has_room)
                eventfd_write(dispatcher->wake_fd, 1);
        else
                request_shed(request);
}

static long thread_page_faults(void) {
        struct rusage usage = {};

        getrusage(RUSAGE_THREAD, &usage);
        return usage.ru_minflt;
}

static void request_run(void *userdata) {
        Request *request = userdata;
        long faults = thread_page_faults();
        Error error = { "" };

        request->wake_time = 0;
        int r = request->dispatcher->stopping ? error_set(&error, ECANCELED, "perfd is stopping") :
                                                request->handler(request, request->userdata, &error);
        if (r < 0)
                request_refuse(request, status_from_errno(r), "%s",
                               *error.message ? error.message : g_strerror(-r));
        else if (request->wake_time > 0) {
                request_park(request);
                return;
        } else if (!request->reply.status)
                request_set_status(request, MHD_HTTP_NO_CONTENT);

        request_finish_reply(request);
        request->took_memory = thread_page_faults() - faults > TRIM_AFTER_FAULTS;
        request_resume(request);
}

static void request_submit(Request *request, LaneKind kind, void (*run)(void *userdata)) {
        if (lane_submit(request->dispatcher->lanes[kind], request->connection->peer.owner,
                        request->wake_time > 0, run, request) < 0)
                request_shed(request);
}

static void request_start(Request *request) {
        Access access = request->caller.access;
        bool quick = request->route->quick;

        request_authorize(request);
        if (request->reply.status)
                request_resume(request);
        else if (request->route->access == ACCESS_ANYONE)
                request_submit(request, LANE_ANYONE, request_run);
        else if (access == ACCESS_ADMIN && !quick)
                request_submit(request, LANE_ADMIN, request_run);
        else if (access >= ACCESS_READ)
                request_submit(request, quick ? LANE_TRUSTED_QUICK : LANE_TRUSTED, request_run);
        else
                request_submit(request, quick ? LANE_RESTRICTED_QUICK : LANE_RESTRICTED, request_run);
}

static void request_identify(void *userdata) {
        Request *request = userdata;
        Connection *connection = request->connection;

        if (request->dispatcher->stopping) {
                request_run(request);
                return;
        }

        if (!connection->identified) {
                connection->caller = peer_identify(&connection->peer);
                connection->identified = true;
                peer_done(&connection->peer);
        }
        if (connection->caller.access > request->caller.access)
                request->caller = connection->caller;
        request_start(request);
}

/* With the token, who is asking matters only if it may be root on the socket. */
static bool request_needs_identity(const Request *request) {
        const Peer *peer = &request->connection->peer;

        if (request->route->access == ACCESS_ANYONE)
                return false;
        return !request->has_token ||
               (peer->transport == TRANSPORT_UNIX && peer->uid == 0 && !request->forwarded);
}

bool dispatcher_take(Dispatcher *dispatcher, Request *request) {
        pthread_mutex_lock(&dispatcher->lock);
        bool taken = !dispatcher->stopping;
        dispatcher->n_suspended += taken;
        pthread_mutex_unlock(&dispatcher->lock);
        if (!taken)
                return false;

        request->dispatcher = dispatcher;
        MHD_suspend_connection(request->handle);

        if (!request_needs_identity(request))
                request_start(request);
        else if (request->connection->identified)
                request_identify(request);
        else
                request_submit(request,
                               request->connection->peer.uid == 0 ? LANE_IDENTIFY_ROOT : LANE_IDENTIFY,
                               request_identify);
        return true;
}

int dispatcher_wake(Dispatcher *dispatcher) {
        g_autoptr(GPtrArray) due = g_ptr_array_new();
        nsec_t now = clock_now(CLOCK_MONOTONIC), next = INT64_MAX;

        pthread_mutex_lock(&dispatcher->lock);
        for (unsigned i = dispatcher->waiting->len; i-- > 0;) {
                Request *request = dispatcher->waiting->pdata[i];

                if (request->wake_time <= now || dispatcher->stopping)
                        g_ptr_array_add(due, g_ptr_array_remove_index_fast(dispatcher->waiting, i));
                else
                        next = MIN(next, request->wake_time);
        }
        pthread_mutex_unlock(&dispatcher->lock);

        FOREACH_POINTER (Request, request, due)
                request_start(request);
        return next == INT64_MAX ? -1 : (next - now) / NSEC_PER_MSEC + 1;
}

void dispatcher_stop(Dispatcher *dispatcher) {
        dispatcher->stopping = true;
        dispatcher_wake(dispatcher);

        pthread_mutex_lock(&dispatcher->lock);
        while (dispatcher->n_suspended > 0)
                pthread_cond_wait(&dispatcher->resumed, &dispatcher->lock);
        pthread_mutex_unlock(&dispatcher->lock);
}
