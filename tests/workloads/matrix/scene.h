/* A scene spins in a known call chain for a span of CPU time. */
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
/* After a call, so that it does not become a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

static volatile sig_atomic_t done;

static void on_time_up(int number) {
        done = 1;
}

static inline void start_timer(int which, int number, void (*handler)(int), long milliseconds) {
        struct itimerval timer = { { 0, 0 }, { milliseconds / 1000, milliseconds % 1000 * 1000 } };

        signal(number, handler);
        setitimer(which, &timer, NULL);
}

static inline void begin_scene(const char *milliseconds) {
        done = 0;
        start_timer(ITIMER_PROF, SIGPROF, on_time_up, atol(milliseconds));
}

/* Once perfd shows this, it has been through the scenes. Closes the output, and waits. */
static KEEP int finale(void) {
        begin_scene("40");
        while (!done)
                continue;
        close(STDOUT_FILENO);
        return pause();
}
