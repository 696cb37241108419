#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>

#include "common/parse.h"
#include "daemon/push/batch.h"
#include "daemon/push/destination.h"
#include "daemon/push/push.h"
#include "daemon/status/status.h"

/* A sample can reach the store 10 s late. */
#define SETTLE_TIME (11 * NSEC_PER_SEC)
/* Pyroscope refuses profiles over an hour old, by its own clock. */
#define AGE_MAX (55 * NSEC_PER_MINUTE)
/* And those over ten minutes ahead. So after a longer step back, it has none of the time that is lived
 * again. */
#define AHEAD_MAX (10 * NSEC_PER_MINUTE)
/* An earlier run's backlog waits this long for history that is out of use. */
#define HISTORY_PATIENCE (2 * NSEC_PER_MINUTE)
/* A backlog goes out at no more than this many times the speed at which it grew. */
#define CATCH_UP_SPEED 20
#define RETRY_MIN NSEC_PER_SEC
#define RETRY_MAX NSEC_PER_MINUTE

STATUS_COUNTER(push, sent_samples, "Samples that the Pyroscope server took.");
STATUS_COUNTER(push, sent_bytes, "Bytes of profiles that the Pyroscope server took.");
STATUS_COUNTER(push, failed_requests, "Pushes that failed and will be tried again.");
STATUS_COUNTER(push,
               rejected_samples,
               "Samples of intervals that the Pyroscope server refused, wholly or in part.");
STATUS_COUNTER(push, too_old_samples, "Samples that were too old to push by the time they could be.");
STATUS_GAUGE(push, backlog_seconds, "How far the push was behind at its last attempt.");

struct Push {
        Store *store;
        char *cursor_path;
        nsec_t started;

        pthread_mutex_t lock;
        pthread_cond_t wake;
        pthread_t thread;
        bool has_thread, is_off, changed;
        Destination *next;
        atomic_bool stopping;

        /* The thread's own. */
        Destination *destination;
        nsec_t cursor; /* all before it is dealt with; 0 while there is no push */
        Batch *batch;  /* what is left to send of the interval at the cursor */
        bool rejected;
        double jitter; /* this host's place in the interval, so that a fleet does not push all at once */
        nsec_t retry;
};

Push *push_new(Store *store, const char *state_dir) {
        Push *push = g_new(Push, 1);
        pthread_condattr_t attributes;

        *push = (Push){ store, g_build_filename(state_dir, "push-cursor", NULL), clock_now(CLOCK_REALTIME),
                        PTHREAD_MUTEX_INITIALIZER, .jitter = g_random_double() };

        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        pthread_cond_init(&push->wake, &attributes);
        return push;
}

void push_free(Push *push) {
        pthread_mutex_lock(&push->lock);
        push->stopping = true;
        pthread_cond_signal(&push->wake);
        pthread_mutex_unlock(&push->lock);
        if (push->has_thread)
                pthread_join(push->thread, NULL);

        g_clear_pointer(&push->next, destination_free);
        g_clear_pointer(&push->destination, destination_free);
        g_clear_pointer(&push->batch, batch_free);
        g_free(push->cursor_path);
        g_free(push);
}

static nsec_t cursor_load(const char *path, nsec_t now) {
        g_autofree char *text = NULL;
        uint64_t seconds = now / NSEC_PER_SEC;

        if (g_file_get_contents(path, &text, NULL, NULL))
                (void) parse_unsigned(g_strstrip(text), 1, INT64_MAX / NSEC_PER_SEC, &seconds);
        return (nsec_t) seconds * NSEC_PER_SEC;
}

/* If the disk refuses, a restart sends again what was sent since. */
static void push_advance(Push *push, nsec_t cursor) {
        g_autofree char *text = g_strdup_printf("%" PRIi64 "\n", cursor / NSEC_PER_SEC);

        push->cursor = cursor;
        push->rejected = false;
        g_clear_pointer(&push->batch, batch_free);
        (void) g_file_set_contents_full(push->cursor_path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
                                        NULL);
}

static void push_skip(Push *push, nsec_t until) {
        status_add(&push_too_old_samples, store_count_samples(push->store, push->cursor, until));
        push_advance(push, until);
}

static int push_send_batch(Push *push, Error *error) {
        GPtrArray *bodies = push->batch->bodies;

        for (; bodies->len > 0; g_ptr_array_remove_index(bodies, 0)) {
                int r = destination_send(push->destination, bodies->pdata[0], &push->stopping, error);

                if (r == -EBADMSG) {
                        status_feature_off("push", "%s", error->message);
                        push->rejected = true;
                } else if (r < 0)
                        return r;
                else {
                        status_add(&push_sent_bytes, g_bytes_get_size(bodies->pdata[0]));
                        if (!push->rejected)
                                status_feature_on("push");
                }
        }

        status_add(push->rejected ? &push_rejected_samples : &push_sent_samples, push->batch->n_samples);
        return 0;
}

static int push_interval(Push *push, nsec_t until, Error *error) {
        if (!push->batch) {
                int r = batch_build(push->store, push->cursor, until, push->destination->labels,
                                    &push->batch, error);
                if (r < 0)
                        return r;

                if (push->batch->lacks_history &&
                    push->cursor < push->started - push->destination->interval &&
                    clock_now(CLOCK_REALTIME) < push->started + HISTORY_PATIENCE) {
                        g_clear_pointer(&push->batch, batch_free);
                        return error_set(error, EAGAIN, "the backlog is in history, which is out of use");
                }

                /* History has merged this time with some that was sent already, which must not count twice.
                 */
                if (push->batch->from < push->cursor) {
                        push_skip(push,
                                  (push->cursor / push->batch->resolution + 1) * push->batch->resolution);
                        return 0;
                }
                push->batch->until = MAX(until, push->batch->until);
        }

        int r = push_send_batch(push, error);
        if (r >= 0)
                push_advance(push, push->batch->until);
        return r;
}

/* Does what is due, and returns how long to wait. */
static nsec_t push_step(Push *push) {
        nsec_t now = clock_now(CLOCK_REALTIME), interval = push->destination->interval;
        nsec_t oldest = (now - AGE_MAX) / NSEC_PER_MINUTE * NSEC_PER_MINUTE;
        Error error;

        if (push->cursor == 0)
                push_advance(push, cursor_load(push->cursor_path, now));
        if (push->cursor > now + AHEAD_MAX) /* the clock was set back */
                push_advance(push, now - now % NSEC_PER_SEC);
        if (push->cursor < oldest)
                push_skip(push, oldest);

        nsec_t until = (push->cursor / interval + 1) * interval;
        nsec_t due = until + SETTLE_TIME + (nsec_t) (push->jitter * interval);
        status_set(&push_backlog_seconds, MAX(now - due, 0) / NSEC_PER_SEC);
        if (now < due)
                return due - now;

        int r = push_interval(push, until, &error);
        malloc_trim(0);
        if (r >= 0 || push->stopping) {
                push->retry = 0;
                return interval / CATCH_UP_SPEED;
        }

        status_add(&push_failed_requests, 1);
        status_feature_off("push", "%s", error.message);
        push->retry = CLAMP(2 * push->retry, RETRY_MIN, RETRY_MAX);
        return push->retry * g_random_double_range(0.5, 1);
}

/* What is sampled while the push is off is not sent later. */
static void push_switch_off(Push *push) {
        g_clear_pointer(&push->batch, batch_free);
        push->cursor = 0;
        unlink(push->cursor_path);
        status_set(&push_backlog_seconds, 0);
        status_feature_absent("push", "`url` under [push] in perfd.conf is not set");
}

static void *push_thread(void *userdata) {
        Push *push = userdata;

        pthread_setname_np(pthread_self(), "perfd-push");
        pthread_mutex_lock(&push->lock);
        while (!push->stopping) {
                if (push->changed) {
                        g_clear_pointer(&push->destination, destination_free);
                        push->destination = g_steal_pointer(&push->next);
                        push->changed = false;
                        push->retry = 0;
                        status_feature_on("push");
                }
                pthread_mutex_unlock(&push->lock);

                nsec_t delay = NSEC_PER_DAY;
                if (push->destination)
                        delay = push_step(push);
                else
                        push_switch_off(push);

                nsec_t deadline = clock_now(CLOCK_MONOTONIC) + delay;
                pthread_mutex_lock(&push->lock);
                if (!push->stopping && !push->changed)
                        pthread_cond_timedwait(&push->wake, &push->lock,
                                               (struct timespec[]){ nsec_to_timespec(deadline) });
        }
        pthread_mutex_unlock(&push->lock);
        return NULL;
}

void push_configure(Push *push, const Config *config) {
        Destination *destination = destination_new(config);

        /* Only the first call, at the start, may touch the disk. */
        if (!destination && !push->has_thread) {
                if (!push->is_off)
                        push_switch_off(push);
                push->is_off = true;
                return;
        }

        pthread_mutex_lock(&push->lock);
        g_clear_pointer(&push->next, destination_free);
        push->next = destination;
        push->changed = true;
        pthread_cond_signal(&push->wake);
        pthread_mutex_unlock(&push->lock);

        int r = push->has_thread ? 0 : pthread_create(&push->thread, NULL, push_thread, push);
        push->has_thread = r == 0;
        if (r != 0)
                status_feature_off("push", "cannot start its thread: %s", g_strerror(r));
}
