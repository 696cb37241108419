/* Workloads measure their work in their own CPU time, so that a busy machine changes no answer. */
#pragma once

#include <stdlib.h>
#include <time.h>

/* A real call with a frame of its own. The empty asm after a call keeps it from becoming a jump. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline double cpu_seconds(void) {
        struct timespec t;

        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
        return (double) t.tv_sec + (double) t.tv_nsec / 1e9;
}

/* Runs the statement over and over. */
#define REPEAT_FOR(seconds, times_between_looks, statement)                                                 \
        for (double until_ = cpu_seconds() + (seconds); cpu_seconds() < until_;)                            \
                for (int i_ = 0; i_ < (times_between_looks); i_++)                                          \
        statement

#define BURN(seconds) REPEAT_FOR(seconds, 1000000, NO_TAIL_CALL())
