#include "daemon/api/http/lane.h"

/* Requests come in bursts, and starting a thread takes as long as a small query. */
#define LINGER_SECONDS 1

typedef struct Job {
        uint64_t owner;
        void (*run)(void *userdata);
        void *userdata;
} Job;

struct Lane {
        LaneLimits limits;
        pthread_mutex_t lock;
        pthread_cond_t work, idle;
        GPtrArray *queued, *running; /* of Job */
        unsigned n_threads, n_lingering;
        bool stopping;
};

Lane *lane_new(LaneLimits limits) {
        Lane *lane = g_new(Lane, 1);

        *lane = (Lane){ limits,
                        PTHREAD_MUTEX_INITIALIZER,
                        PTHREAD_COND_INITIALIZER,
                        PTHREAD_COND_INITIALIZER,
                        g_ptr_array_new(),
                        g_ptr_array_new_with_free_func(g_free) };
        return lane;
}

void lane_free(Lane *lane) {
        pthread_mutex_lock(&lane->lock);
        lane->stopping = true;
        pthread_cond_broadcast(&lane->work);
        while (lane->n_threads > 0)
                pthread_cond_wait(&lane->idle, &lane->lock);
        pthread_mutex_unlock(&lane->lock);

        g_ptr_array_unref(lane->queued);
        g_ptr_array_unref(lane->running);
        g_free(lane);
}

static unsigned jobs_count(const GPtrArray *jobs, uint64_t owner) {
        unsigned n = 0;

        FOREACH_POINTER (Job, job, jobs)
                n += job->owner == owner;
        return n;
}

static Job *lane_take(Lane *lane) {
        FOREACH_POINTER (Job, job, lane->queued)
                if (jobs_count(lane->running, job->owner) < lane->limits.threads_an_owner) {
                        g_ptr_array_remove(lane->queued, job);
                        g_ptr_array_add(lane->running, job);
                        return job;
                }
        return NULL;
}

static Job *lane_await(Lane *lane) {
        struct timespec deadline = {};
        Job *job;
        int r = 0;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += LINGER_SECONDS;
        lane->n_lingering++;
        while (!(job = lane_take(lane)) && !lane->stopping && r == 0)
                r = pthread_cond_clockwait(&lane->work, &lane->lock, CLOCK_MONOTONIC, &deadline);
        lane->n_lingering--;
        return job;
}

static void *lane_thread(void *userdata) {
        Lane *lane = userdata;

        pthread_setname_np(pthread_self(), "perfd-request");
        pthread_mutex_lock(&lane->lock);
        for (Job *job; (job = lane_await(lane));) {
                pthread_mutex_unlock(&lane->lock);
                job->run(job->userdata);
                pthread_mutex_lock(&lane->lock);
                g_ptr_array_remove_fast(lane->running, job);
        }
        lane->n_threads--;
        pthread_cond_signal(&lane->idle);
        pthread_mutex_unlock(&lane->lock);
        return NULL;
}

static int lane_enqueue(Lane *lane, Job job, bool admitted) {
        unsigned owned = jobs_count(lane->queued, job.owner) + jobs_count(lane->running, job.owner);
        pthread_t thread;

        if (!admitted && (lane->queued->len + lane->running->len >= lane->limits.jobs ||
                          owned >= lane->limits.jobs_an_owner))
                return -EBUSY;

        pthread_cond_signal(&lane->work);
        if (lane->n_lingering <= lane->queued->len && lane->n_threads < lane->limits.threads) {
                if (pthread_create(&thread, NULL, lane_thread, lane) == 0) {
                        pthread_detach(thread);
                        lane->n_threads++;
                } else if (lane->n_threads == 0)
                        return -EBUSY;
        }

        g_ptr_array_add(lane->queued, g_memdup2(&job, sizeof(job)));
        return 0;
}

int lane_submit(Lane *lane, uint64_t owner, bool admitted, void (*run)(void *userdata), void *userdata) {
        pthread_mutex_lock(&lane->lock);
        int r = lane_enqueue(lane, (Job){ owner, run, userdata }, admitted);
        pthread_mutex_unlock(&lane->lock);
        return r;
}
