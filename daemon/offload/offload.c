#include <pthread.h>
#include <sys/eventfd.h>

#include "daemon/offload/offload.h"
#include "daemon/status/status.h"

#define THREADS_MAX 64
#define THREAD_STACK_SIZE (256 * KIB)
#define THREAD_IDLE_TIMEOUT (30 * NSEC_PER_SEC)
#define LANE_LENGTH_MAX 4096

/* One thread does all the work until a job takes this long, since waking more costs more than it gains. */
#define JOB_SLOW_AFTER (50 * NSEC_PER_MSEC)
#define JOB_STUCK_AFTER (5 * NSEC_PER_SEC)
#define SHUTDOWN_TIMEOUT NSEC_PER_SEC

STATUS_GAUGE(helpers, stuck_threads, "Helper threads that have waited over 5 s for a file or a process");
STATUS_COUNTER(helpers,
               refused_jobs,
               "Reads that were not tried because earlier ones of their kind are stuck");

typedef struct Lane {
        uint64_t key;
        GQueue jobs;
        nsec_t started; /* of the job that is running, else 0 */
        bool slow;
} Lane;

struct Offload {
        pthread_mutex_t lock;
        pthread_cond_t work, thread_ended;
        GHashTable *lanes;
        GQueue ready, running; /* of Lane */
        GQueue done;           /* of Job */
        unsigned n_threads, n_idle;
        bool stopping;
        bool is_calm; /* the collector's */
        int event_fd;
};

static bool lane_is_stuck(const Lane *lane, nsec_t now) {
        return lane->started > 0 && !lane->slow && now - lane->started > JOB_STUCK_AFTER;
}

static void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, nsec_t deadline) {
        struct timespec t = nsec_to_timespec(deadline);

        pthread_cond_timedwait(condition, lock, &t);
}

static void start_locked(Offload *offload);

static void run_next_job(Offload *offload) {
        Lane *lane = g_queue_pop_head(&offload->ready);
        Job *job = g_queue_pop_head(&lane->jobs);

        lane->started = clock_now(CLOCK_MONOTONIC);
        lane->slow = job->slow;
        g_queue_push_tail(&offload->running, lane);
        if (job->slow) {
                start_locked(offload);
                if (offload->done.length > 0)
                        eventfd_write(offload->event_fd, 1);
        }

        pthread_mutex_unlock(&offload->lock);
        job->run(job);
        pthread_mutex_lock(&offload->lock);

        g_queue_push_tail(&offload->done, job);
        g_queue_remove(&offload->running, lane);
        lane->started = 0;
        if (lane->jobs.length > 0)
                g_queue_push_tail(&offload->ready, lane);
        else
                g_hash_table_remove(offload->lanes, &lane->key);
}

static void *thread_main(void *userdata) {
        Offload *offload = userdata;

        pthread_setname_np(pthread_self(), "perfd-helper");
        /* Otherwise it takes the CPU from the collector that wakes it, which must then run again only to go
         * to sleep. */
        pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){});
        pthread_mutex_lock(&offload->lock);
        while (!offload->stopping && offload->ready.length > 0) {
                run_next_job(offload);
                if (offload->ready.length > 0)
                        continue;

                offload->n_idle++;
                pthread_mutex_unlock(&offload->lock);
                eventfd_write(offload->event_fd, 1);
                pthread_mutex_lock(&offload->lock);

                nsec_t deadline = clock_now(CLOCK_MONOTONIC) + THREAD_IDLE_TIMEOUT;
                while (!offload->stopping && offload->ready.length == 0 &&
                       clock_now(CLOCK_MONOTONIC) < deadline)
                        wait_until(&offload->work, &offload->lock, deadline);
                offload->n_idle--;
        }
        offload->n_threads--;
        pthread_cond_signal(&offload->thread_ended);
        pthread_mutex_unlock(&offload->lock);
        return NULL;
}

static void thread_add(Offload *offload) {
        pthread_attr_t attributes;
        pthread_t thread;

        pthread_attr_init(&attributes);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
        if (pthread_create(&thread, &attributes, thread_main, offload) == 0)
                offload->n_threads++;
        pthread_attr_destroy(&attributes);
}

static void start_locked(Offload *offload) {
        nsec_t now = clock_now(CLOCK_MONOTONIC);
        unsigned n_held_up = 0, n_stuck = 0;

        for (GList *link = offload->running.head; link; link = link->next) {
                const Lane *lane = link->data;

                n_held_up += lane->slow || now - lane->started > JOB_SLOW_AFTER;
                n_stuck += lane_is_stuck(lane, now);
        }
        status_set(&helpers_stuck_threads, n_stuck);

        if (offload->ready.length == 0 || offload->n_threads > offload->n_idle + n_held_up)
                return;
        if (offload->n_idle > 0)
                pthread_cond_signal(&offload->work);
        else if (offload->n_threads < THREADS_MAX)
                thread_add(offload);
}

void offload_start(Offload *offload) {
        pthread_mutex_lock(&offload->lock);
        start_locked(offload);
        pthread_mutex_unlock(&offload->lock);
}

bool offload_take_calm(Offload *offload) {
        bool was_calm = offload->is_calm;

        offload->is_calm = true;
        return was_calm;
}

void offload_submit(Offload *offload, Job *job) {
        offload->is_calm &= job->routine;
        pthread_mutex_lock(&offload->lock);

        Lane *lane = g_hash_table_lookup(offload->lanes, &job->lane);
        if (!lane) {
                lane = g_new0(Lane, 1);
                lane->key = job->lane;
                g_hash_table_insert(offload->lanes, &lane->key, lane);
                g_queue_push_tail(&offload->ready, lane);
        }

        bool refused =
                lane->jobs.length >= LANE_LENGTH_MAX || lane_is_stuck(lane, clock_now(CLOCK_MONOTONIC));
        g_queue_push_tail(refused ? &offload->done : &lane->jobs, job);
        status_add(&helpers_refused_jobs, refused);

        pthread_mutex_unlock(&offload->lock);
}

unsigned offload_collect(Offload *offload) {
        pthread_mutex_lock(&offload->lock);
        GQueue done = offload->done;
        g_queue_init(&offload->done);
        pthread_mutex_unlock(&offload->lock);

        unsigned n = done.length;
        for (Job *job; (job = g_queue_pop_head(&done));)
                job->finish(job);
        return n;
}

int offload_fd(const Offload *offload) {
        return offload->event_fd;
}

int offload_new(Offload **ret) {
        pthread_condattr_t attributes;

        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (fd < 0)
                return -errno;

        Offload *offload = g_new(Offload, 1);
        *offload = (Offload){
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .lanes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
                .event_fd = fd,
        };
        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        pthread_cond_init(&offload->work, &attributes);
        pthread_cond_init(&offload->thread_ended, &attributes);

        *ret = offload;
        return 0;
}

static void lane_cancel(void *key, void *value, void *done) {
        Lane *lane = value;

        while (lane->jobs.length > 0)
                g_queue_push_tail(done, g_queue_pop_head(&lane->jobs));
}

void offload_free(Offload *offload) {
        nsec_t deadline = clock_now(CLOCK_MONOTONIC) + SHUTDOWN_TIMEOUT;

        pthread_mutex_lock(&offload->lock);
        offload->stopping = true;
        pthread_cond_broadcast(&offload->work);
        while (offload->n_threads > 0 && clock_now(CLOCK_MONOTONIC) < deadline)
                wait_until(&offload->thread_ended, &offload->lock, deadline);
        bool abandoned = offload->n_threads > 0;
        g_hash_table_foreach(offload->lanes, lane_cancel, &offload->done);
        pthread_mutex_unlock(&offload->lock);

        offload_collect(offload);
        if (abandoned)
                return; /* A stuck thread may yet come back to it. */

        g_queue_clear(&offload->ready);
        g_hash_table_unref(offload->lanes);
        close(offload->event_fd);
        g_free(offload);
}
