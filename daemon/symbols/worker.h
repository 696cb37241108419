/* Runs a perfd-worker process and calls it. Helper threads share it, one call at a time. Counted. */
#pragma once

#include "common/clock.h"
#include "daemon/worker/protocol.h"

typedef struct Worker Worker;

/* The process is started by the first call, and again after it has died. */
Worker *worker_new(bool background, nsec_t timeout);
Worker *worker_ref(Worker *worker);
void worker_unref(Worker *worker);

typedef struct WorkerCall {
        Request request;
        const uint64_t *places;
        size_t n_places;
        int fds[WORKER_FDS_MAX];
        size_t n_fds;
        bool urgent; /* worth cutting another call short, and the worker's life with it */
} WorkerCall;

/* Blocks. The reply is at least a ReplyHeader long. Fails with -EOWNERDEAD if the worker died or hung over
 * this very call, and with -EAGAIN for any other reason. */
int worker_call(Worker *worker, const WorkerCall *call, GBytes **ret_reply);

/* Ends the call that is running, if any. */
void worker_interrupt(Worker *worker);
