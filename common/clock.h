/* Every time and duration in perfd is a signed count of nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nsec_t;

#define NSEC_PER_USEC INT64_C(1000)
#define NSEC_PER_MSEC INT64_C(1000000)
#define NSEC_PER_SEC INT64_C(1000000000)
#define NSEC_PER_MINUTE (60 * NSEC_PER_SEC)
#define NSEC_PER_HOUR (60 * NSEC_PER_MINUTE)
#define NSEC_PER_DAY (24 * NSEC_PER_HOUR)

static inline nsec_t timespec_to_nsec(struct timespec t) {
        return t.tv_sec * NSEC_PER_SEC + t.tv_nsec;
}

static inline struct timespec nsec_to_timespec(nsec_t time) {
        return (struct timespec) { time / NSEC_PER_SEC, time % NSEC_PER_SEC };
}

static inline nsec_t clock_now(clockid_t clock) {
        struct timespec t = {};

        clock_gettime(clock, &t);
        return timespec_to_nsec(t);
}

/* A recent moment on CLOCK_MONOTONIC, as another clock had it. */
static inline nsec_t clock_from_monotonic(clockid_t clock, nsec_t time) {
        return time + (clock_now(clock) - clock_now(CLOCK_MONOTONIC));
}
