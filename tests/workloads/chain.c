/* chain SECONDS [WAY [NAME]]: burns CPU in main → outer → middle → the function of that way. */

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

#ifndef INNER
#define INNER inner
#endif

static double seconds;

FRAME static void INNER(void) {
        BURN(seconds);
}

FRAME static void in_vdso(void) {
        struct timespec t;

        REPEAT_FOR(seconds, 10000, clock_gettime(CLOCK_MONOTONIC, &t));
}

FRAME static void in_plt(void) {
        static volatile int number;

        REPEAT_FOR(seconds, 100000, number = ffs(number));
}

FRAME static void in_kernel(void) {
        REPEAT_FOR(seconds, 1000, syscall(SYS_getppid));
}

FRAME static void on_signal(int number) {
        INNER();
        NO_TAIL_CALL();
}

FRAME static void in_signal(void) {
        signal(SIGUSR1, on_signal);
        raise(SIGUSR1);
        NO_TAIL_CALL();
}

FRAME static void *thread_main(void *unused) {
        prctl(PR_SET_NAME, "second");
        INNER();
        return NULL;
}

FRAME static void in_thread(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_join(thread, NULL);
}

/* The process lives on, though its first thread has exited. */
FRAME static void after_leader(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_exit(NULL);
}

/* Waits for a line first, so that a test can change the world before there is any sample. */
FRAME static void after_input(void) {
        char c;

        if (write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &c, 1) == 1)
                INNER();
        NO_TAIL_CALL();
}

FRAME static void middle(void (*way)(void)) {
        way();
        NO_TAIL_CALL();
}

FRAME static void outer(void (*way)(void)) {
        middle(way);
        NO_TAIL_CALL();
}

int main(int argc, char *argv[]) {
        static const struct {
                const char *name;
                void (*function)(void);
        } ways[] = {
                { "plain", INNER },         { "vdso", in_vdso },      { "plt", in_plt },
                { "kernel", in_kernel },    { "signal", in_signal },  { "thread", in_thread },
                { "leader", after_leader }, { "input", after_input },
        };

        seconds = atof(argv[1]);
        if (argc > 3)
                prctl(PR_SET_NAME, argv[3]);

        for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
                if (strcmp(ways[i].name, argc > 2 ? argv[2] : "plain") == 0) {
                        outer(ways[i].function);
                        return 0;
                }
        return 2;
}
