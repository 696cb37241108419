/* Causes a known number of events from known functions.
 *
 *   exercise calls N [PAUSE]     target(), 3N times from often() and N times from seldom()
 *   exercise faults N [PAUSE]    as many minor faults
 *   exercise syscalls N [PAUSE]  as many getppid() calls, and N of getpgid()
 *   exercise sleeps N TIME       sleeps of 3 TIME in often() and of TIME in seldom(), N of each
 *   exercise numbers N [PAUSE]   target() N times, each with its number in binary on the stack
 *
 * Times are in microseconds. At the end it prints the nanoseconds spent in often() and in seldom(), and
 * waits for the end of its input. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define VISIBLE __attribute__((noipa, used)) static
#define NUMBER_BITS 24
#define PAGES 256

static long argument;

VISIBLE void target(void) {
        __asm__ volatile("nop");
}

VISIBLE void fault(void) {
        static char *pages;
        static size_t next;
        size_t page_size = getpagesize();

        if (!pages)
                pages = mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                             -1, 0);
        pages[next++ * page_size] = 1;
        if (next == PAGES) {
                madvise(pages, PAGES * page_size, MADV_DONTNEED);
                next = 0;
        }
}

VISIBLE void call_kernel(void) {
        getppid();
}

VISIBLE void often(void (*action)(void)) {
        if (!action)
                usleep(3 * argument);
        for (int i = 0; action && i < 3; i++)
                action();
}

VISIBLE void seldom(void (*action)(void)) {
        if (action)
                action();
        else
                usleep(argument);
        if (action == call_kernel)
                getpgid(0);
}

VISIBLE void zero(long number, int n_bits);
VISIBLE void one(long number, int n_bits);

__attribute__((always_inline)) static inline void spell(long number, int n_bits) {
        if (n_bits == 0)
                target();
        else
                ((number >> (n_bits - 1)) & 1 ? one : zero)(number, n_bits - 1);
}

VISIBLE void zero(long number, int n_bits) {
        spell(number, n_bits);
}

VISIBLE void one(long number, int n_bits) {
        spell(number, n_bits);
}

static long long now(void) {
        struct timespec t;

        clock_gettime(CLOCK_MONOTONIC, &t);
        return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char *argv[]) {
        long long in_often = 0, in_seldom = 0;

        if (argc < 3)
                return EXIT_FAILURE;

        const char *mode = argv[1];
        void (*action)(void) = strcmp(mode, "faults") == 0   ? fault :
                               strcmp(mode, "syscalls") == 0 ? call_kernel :
                               strcmp(mode, "sleeps") == 0   ? NULL :
                                                               target;
        long n = strtol(argv[2], NULL, 10);
        argument = argc > 3 ? strtol(argv[3], NULL, 10) : 0;

        for (long i = 0; i < n; i++) {
                if (strcmp(mode, "numbers") == 0)
                        spell(i, NUMBER_BITS);
                else {
                        long long start = now();
                        often(action);
                        long long middle = now();
                        seldom(action);
                        in_often += middle - start;
                        in_seldom += now() - middle;
                }
                if (action && argument > 0)
                        usleep(argument);
        }

        printf("%lld %lld\n", in_often, in_seldom);
        fflush(stdout);
        while (getchar() != EOF)
                continue;
        return EXIT_SUCCESS;
}
