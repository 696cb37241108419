/* moved SECONDS text: burns CPU in code that it has copied to anonymous memory, as for huge pages.
 * moved SECONDS stack: burns CPU on a stack from makecontext(). */

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

#define PAGE 4096

static double seconds;

/* With a page to itself. */
FRAME __attribute__((aligned(PAGE), section(".text.sorted.1"))) static void copied(void) {
        BURN(seconds);
}

FRAME __attribute__((aligned(PAGE), section(".text.sorted.2"))) static void caller(void) {
        copied();
        NO_TAIL_CALL();
}

static int move_text(void *page) {
        char bytes[PAGE];

        memcpy(bytes, page, PAGE);
        if (mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page)
                return -1;
        __builtin___clear_cache(memcpy(page, bytes, PAGE), (char *) page + PAGE);
        return mprotect(page, PAGE, PROT_READ | PROT_EXEC);
}

int main(int argc, char *argv[]) {
        static char stack[64 * 1024];
        ucontext_t home, away;

        seconds = atof(argv[1]);
        if (strcmp(argv[2], "text") == 0) {
                if (move_text((void *) (uintptr_t) copied) < 0 || write(STDOUT_FILENO, "\n", 1) != 1)
                        return EXIT_FAILURE;
                caller();
                return EXIT_SUCCESS;
        }

        getcontext(&away);
        away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
        away.uc_link = &home;
        makecontext(&away, caller, 0);
        return swapcontext(&home, &away);
}
