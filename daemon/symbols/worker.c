#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/helper.h"
#include "daemon/status/status.h"
#include "daemon/symbols/worker.h"

#define START_RETRY_INTERVAL (2 * NSEC_PER_SEC)
#define URGENT_PATIENCE_SECONDS 1

STATUS_COUNTER(symbols, worker_starts, "Times that a worker was started");
STATUS_COUNTER(symbols, worker_failures, "Times that a worker died or hung over a file");
STATUS_COUNTER(symbols, worker_calls, "Round trips to a worker");

struct Worker {
        bool background;
        nsec_t timeout;
        int interrupt_fd;

        pthread_mutex_t lock;
        pid_t pid;
        int socket_fd;
        nsec_t next_start;
        GArray *killed; /* of pid_t: one that is stuck on a dead filesystem takes its time to go */
        uint8_t buffer[WORKER_REPLY_MAX];
};

static void worker_reap(Worker *worker) {
        for (unsigned i = worker->killed->len; i-- > 0;)
                if (waitpid(g_array_index(worker->killed, pid_t, i), NULL, WNOHANG) != 0)
                        g_array_remove_index_fast(worker->killed, i);
}

static void worker_stop(Worker *worker) {
        if (worker->socket_fd < 0)
                return;

        kill(worker->pid, SIGKILL);
        g_array_append_val(worker->killed, worker->pid);
        worker->socket_fd = fd_close(worker->socket_fd);
}

/* Returns the size of the reply. Where there is none, the worker is stopped. */
static ssize_t worker_receive(Worker *worker) {
        struct pollfd fds[] = { { worker->socket_fd, POLLIN }, { worker->interrupt_fd, POLLIN } };

        TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), (int) (worker->timeout / NSEC_PER_MSEC)));

        /* With no room for control data, any descriptors that it sends are dropped. */
        ssize_t size = recv(worker->socket_fd, worker->buffer, sizeof(worker->buffer), MSG_DONTWAIT);
        if (size >= (ssize_t) sizeof(ReplyHeader))
                return size;

        worker_stop(worker);
        return fds[1].revents ? -EAGAIN : -EOWNERDEAD;
}

static int worker_start(Worker *worker) {
        const char *feature = worker->background ? "inlined_frames" : "user_stacks";
        const char *arguments[] = { "perfd-worker", worker->background ? "--background" : NULL, NULL };
        nsec_t now = clock_now(CLOCK_MONOTONIC);
        int pair[2];

        if (now < worker->next_start || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
                return -EAGAIN;
        worker->next_start = now + START_RETRY_INTERVAL;

        worker->pid = helper_spawn(arguments, NULL, pair[1], WORKER_SOCKET_FD);
        close(pair[1]);
        if (worker->pid < 0) {
                close(pair[0]);
                status_feature_off(feature, "cannot run perfd-worker from " PERFD_LIBEXECDIR ": %s",
                                   g_strerror(-worker->pid));
                return -EAGAIN;
        }

        worker->socket_fd = pair[0];
        status_add(&symbols_worker_starts, 1);
        ssize_t size = worker_receive(worker);
        if (size == -EOWNERDEAD)
                status_feature_off(feature, "perfd-worker did not start; its own message is in the log");
        if (size < 0)
                return -EAGAIN;

        worker->next_start = 0;
        status_feature_on(feature);
        return 0;
}

static int worker_send(Worker *worker, const WorkerCall *call) {
        alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(call->fds))] = {};
        struct iovec parts[] = { { (void *) &call->request, sizeof(call->request) },
                                 { (void *) call->places, call->n_places * sizeof(uint64_t) } };
        struct msghdr message = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };

        if (call->n_fds > 0) {
                struct cmsghdr *rights = (struct cmsghdr *) control;

                *rights = (struct cmsghdr){ CMSG_LEN(call->n_fds * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
                memcpy(CMSG_DATA(rights), call->fds, call->n_fds * sizeof(int));
                message.msg_control = control;
                message.msg_controllen = CMSG_SPACE(call->n_fds * sizeof(int));
        }

        if (worker->socket_fd >= 0 && sendmsg(worker->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
                return 0;

        /* It was never started, or died while idle. A new one has nothing to close. */
        worker_stop(worker);
        if (call->request.type == REQUEST_CLOSE || worker_start(worker) < 0 ||
            sendmsg(worker->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
                return -EAGAIN;
        return 0;
}

static void worker_lock(Worker *worker, bool urgent) {
        struct timespec deadline;
        eventfd_t interrupts;

        if (!urgent) {
                pthread_mutex_lock(&worker->lock);
                return;
        }

        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += URGENT_PATIENCE_SECONDS;
        if (pthread_mutex_timedlock(&worker->lock, &deadline) == 0)
                return;

        worker_interrupt(worker);
        pthread_mutex_lock(&worker->lock);
        eventfd_read(worker->interrupt_fd, &interrupts);
}

int worker_call(Worker *worker, const WorkerCall *call, GBytes **ret_reply) {
        worker_lock(worker, call->urgent);
        worker_reap(worker);

        ssize_t size = worker_send(worker, call) ?: worker_receive(worker);
        if (size >= 0)
                *ret_reply = g_bytes_new(worker->buffer, size);
        pthread_mutex_unlock(&worker->lock);

        status_add(&symbols_worker_calls, 1);
        status_add(&symbols_worker_failures, size == -EOWNERDEAD);
        return size < 0 ? (int) size : 0;
}

void worker_interrupt(Worker *worker) {
        eventfd_write(worker->interrupt_fd, 1);
}

Worker *worker_new(bool background, nsec_t timeout) {
        Worker *worker = g_atomic_rc_box_new(Worker);

        worker->background = background;
        worker->timeout = timeout;
        worker->interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        worker->socket_fd = -EBADF;
        worker->next_start = 0;
        worker->killed = g_array_new(false, false, sizeof(pid_t));
        pthread_mutex_init(&worker->lock, NULL);
        return worker;
}

Worker *worker_ref(Worker *worker) {
        return g_atomic_rc_box_acquire(worker);
}

static void worker_clear(void *p) {
        Worker *worker = p;

        worker_stop(worker);
        worker_reap(worker);
        g_array_unref(worker->killed);
        fd_close(worker->interrupt_fd);
}

void worker_unref(Worker *worker) {
        g_atomic_rc_box_release_full(worker, worker_clear);
}
