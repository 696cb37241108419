#include <elf.h>

#include "arch/code.h"

/* The handler's return has popped the first word of the kernel's frame. That leaves a ucontext, whose
 * registers run r8 to r15, di, si, bp, bx, dx, ax, cx, sp, ip. */
#define AT_64(index) (40 + 8 * (index))

/* A 32-bit sigcontext has four segments, then di, si, bp, sp, bx, dx, cx, ax, two words of the trap, and ip.
 */
#define CONTEXT_32(at) { at + 44, at + 40, at + 36, at + 32, at + 28, at + 24, at + 20, at + 16, at + 56 }

/* pop %eax; mov $119, %eax; int $0x80 */
#define SIGRETURN_32 EM_386, 8, "\x58\xb8\x77\x00\x00\x00\xcd\x80"
const SignalTrampoline arch_signal_trampolines[] = {
        /* mov $15, %rax; syscall */
        { EM_X86_64,
          9,
          "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
          -1,
          9,
          { AT_64(13), AT_64(12), AT_64(14), AT_64(11), AT_64(9), AT_64(8), AT_64(10), AT_64(15), AT_64(0),
            AT_64(1), AT_64(2), AT_64(3), AT_64(4), AT_64(5), AT_64(6), AT_64(7), AT_64(16) } },
        /* mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi */
        { EM_X86_64, 10, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", -1, -1, .ends_stack = true },
        { SIGRETURN_32, -1, 0, CONTEXT_32(4) },
        { SIGRETURN_32, 1, 8, CONTEXT_32(0) },
        /* mov $173, %eax; int $0x80. Three arguments, a siginfo and the head of a ucontext come first. */
        { EM_386, 7, "\xb8\xad\x00\x00\x00\xcd\x80", -1, 7, CONTEXT_32(12 + 128 + 20) },
        {},
};
