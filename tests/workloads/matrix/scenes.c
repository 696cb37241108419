/* Usage: scenes MILLISECONDS SCENE...
 * Plays each scene and the finale. */

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scene.h"

static volatile unsigned sink, choice = 3;
static volatile sig_atomic_t handled;
static sigjmp_buf way_out;

KEEP void exported_neighbour(void);
KEEP void exported_neighbour(void) {
        sink = 1;
}

static KEEP void leaf(void) {
        while (!done)
                sink++;
}

static KEEP void middle(void) {
        volatile char *bytes = alloca(choice * 100);

        bytes[0] = 1;
        leaf();
        bytes[1] = 2;
}

/* Its call is reached only through a jump table. */
static KEEP void outer(void) {
        volatile char bytes[200];

        bytes[0] = 1;
        switch (choice) {
        case 0:
                sink += 3;
                break;
        case 1:
                sink ^= 5;
                break;
        case 2:
                exported_neighbour();
                break;
        case 3:
                middle();
                break;
        case 4:
                sink *= 7;
                break;
        case 5:
                sink >>= 1;
                break;
        }
        sink += bytes[0];
}

static KEEP void play_chain(void) {
        outer();
        STAY();
}

static KEEP void *thread_main(void *unused) {
        outer();
        return NULL;
}

static KEEP void play_thread(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_join(thread, NULL);
}

static KEEP void handler(int number) {
        outer();
        handled = 1;
}

static KEEP void interrupted(void) {
        while (!handled)
                continue;
}

static KEEP void play_signal(void) {
        start_timer(ITIMER_VIRTUAL, SIGVTALRM, handler, 10);
        interrupted();
        STAY();
}

static KEEP __attribute__((noreturn)) void never_returns(void) {
        outer();
        siglongjmp(way_out, 1);
}

static KEEP void ends_in_call(void) {
        never_returns();
}

static KEEP void play_noreturn(void) {
        if (!sigsetjmp(way_out, 0))
                ends_in_call();
}

static KEEP void play_vdso(void) {
        struct timespec now;

        while (!done)
                clock_gettime(CLOCK_MONOTONIC, &now);
}

static KEEP void on_step(int number) {
        for (clock_t until = clock() + CLOCKS_PER_SEC / 200; clock() < until;)
                continue;
        if (done)
                siglongjmp(way_out, 1);
}

/* A timer may never land on a stub of one instruction. Where the CPU can, it stops at each for a while.
 * An emulator looks for interrupts mostly after a jump to another page. */
static KEEP __attribute__((aligned(4096))) void play_plt(void) {
        sink = labs(sink) + strlen("");
        signal(SIGTRAP, on_step);
        if (sigsetjmp(way_out, 1))
                return;

        __asm__ volatile(START_STEPPING);
        while (!done || sizeof(START_STEPPING) > 1)
                sink = labs(sink) + strlen("");
}

static KEEP int compare(const void *a, const void *b) {
        int order = strcmp(a, b);

        STAY();
        return order;
}

static KEEP void play_library(void) {
        static char words[2000][16];

        while (!done) {
                for (unsigned i = 0; i < 2000; i++)
                        snprintf(words[i], sizeof(*words), "%x %.2f", i * 7919 % 2003, i / 3.0);
                qsort(words, 2000, sizeof(*words), compare);
        }
}

static KEEP void *return_at_once(void *unused) {
        return NULL;
}

static KEEP void play_clone(void) {
        while (!done)
                for (unsigned i = 0; i < 10; i++) {
                        pthread_t thread;

                        pthread_create(&thread, NULL, return_at_once, NULL);
                        pthread_join(thread, NULL);
                }
}

static KEEP void play_vfork(void) {
        while (!done) {
                if (vfork() == 0)
                        _exit(0);
                wait(NULL);
        }
}

#ifdef WITH_EXTRAS
static KEEP void visit_library(const char *file, const char *function) {
        void *library = dlopen(file, RTLD_NOW);
        void (*work)(void) = (void (*)(void)) dlsym(library, function);

        work();
        dlclose(library);
}

static KEEP void visit_first(void) {
        visit_library("libplugin-first.so", "first_work");
        STAY();
}

static KEEP void visit_second(void) {
        visit_library("libplugin-second.so", "second_work");
        STAY();
}

/* Each is loaded where the other has just been. */
static KEEP void play_plugins(void) {
        while (!done) {
                visit_first();
                visit_second();
        }
}

static KEEP void play_twice(void) {
        void (*work[2])(void);

        for (unsigned i = 0; i < 2; i++)
                work[i] = (void (*)(void)) dlsym(dlmopen(LM_ID_NEWLM, "libplugin-first.so", RTLD_NOW),
                                                 "first_work");
        if (work[0] == work[1])
                abort();
        for (unsigned i = 0; !done; i++)
                work[i % 2]();
}

#define ASSEMBLY_SCENE(name)                                                                                \
        void asm_##name(void (*callee)(void));                                                              \
        static KEEP void play_##name(void) {                                                                \
                asm_##name(leaf);                                                                           \
                STAY();                                                                                     \
        }
ASSEMBLY_SCENE(bare)
ASSEMBLY_SCENE(aligned)
ASSEMBLY_SCENE(unknowable)
ASSEMBLY_SCENE(careless)
ASSEMBLY_SCENE(looping)
#endif

#define SCENE(name) { #name, play_##name }

static const struct {
        const char *name;
        void (*play)(void);
} scenes[] = {
        SCENE(chain),    SCENE(thread),  SCENE(signal), SCENE(noreturn), SCENE(vdso),
        SCENE(plt),      SCENE(library), SCENE(clone),  SCENE(vfork),
#ifdef WITH_EXTRAS
        SCENE(plugins),  SCENE(twice),   SCENE(bare),   SCENE(aligned),  SCENE(unknowable),
        SCENE(careless), SCENE(looping),
#endif
};

int main(int argc, char *argv[]) {
        for (int i = 2; i < argc; i++)
                for (size_t j = 0; j < sizeof(scenes) / sizeof(*scenes); j++)
                        if (strcmp(argv[i], scenes[j].name) == 0) {
                                begin_scene(argv[1]);
                                scenes[j].play();
                        }

        return argc > 1 ? finale() : 0;
}
