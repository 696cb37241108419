#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/collector/readers.h"

#define WAIT_MAX (200 * NSEC_PER_MSEC)

struct Readers {
        Store *store;
        Mailbox *mailbox; /* of sem_t, each counted */
        _Atomic nsec_t stale_at;
};

static void reader_wake(void *done) {
        sem_post(done);
        g_atomic_rc_box_release(done);
}

/* On the reader's thread. */
static void catch_up(void *userdata, bool with_counters) {
        Readers *readers = userdata;

        if (!with_counters && !readers_find_stale(readers))
                return;

        struct timespec deadline = nsec_to_timespec(clock_now(CLOCK_MONOTONIC) + WAIT_MAX);
        sem_t *done = g_atomic_rc_box_new(sem_t);

        sem_init(done, false, 0);
        mailbox_post(readers->mailbox, g_atomic_rc_box_acquire(done), NULL);
        sem_clockwait(done, CLOCK_MONOTONIC, &deadline);
        g_atomic_rc_box_release(done);
}

void readers_set_stale_time(Readers *readers, nsec_t time) {
        readers->stale_at = time;
}

bool readers_find_stale(const Readers *readers) {
        return clock_now(CLOCK_MONOTONIC) >= readers->stale_at;
}

void readers_release(Readers *readers) {
        for (sem_t *done; (done = mailbox_take(readers->mailbox));)
                reader_wake(done);
}

int readers_new(
        sd_event *loop, Store *store, void (*on_reader)(void *userdata), void *userdata, Readers **ret) {
        g_autofree Readers *readers = g_new(Readers, 1);

        *readers = (Readers){ store, .stale_at = INT64_MAX };
        int r = mailbox_new(loop, on_reader, userdata, reader_wake, &readers->mailbox);
        if (r < 0)
                return r;

        store_set_source(store, (StoreSource){ catch_up, readers });
        *ret = g_steal_pointer(&readers);
        return 0;
}

void readers_free(Readers *readers) {
        store_set_source(readers->store, (StoreSource){});
        mailbox_free(readers->mailbox);
        g_free(readers);
}
