#include <pthread.h>
#include <stddef.h>

void calledBack(void);

static volatile unsigned sink;

__attribute__((noinline)) void c_spin(void) {
        while (sink != 1)
                sink += 2;
}

void c_outer(void) {
        c_spin();
        sink++;
}

void c_calls_back(void) {
        calledBack();
        sink++;
}

static void *run_thread(void *unused) {
        c_calls_back();
        return NULL;
}

void c_starts_thread(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, run_thread, NULL);
        pthread_join(thread, NULL);
}
