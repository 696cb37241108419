#include <elf.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ucontext.h>

#include "arch/code.h"

/* The kernel's frame is a siginfo and a ucontext, in which sp and pc follow x30. */
#define AT(number) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + 8 * (number))
#define AT_4(first) AT(first), AT((first) + 1), AT((first) + 2), AT((first) + 3)

const SignalTrampoline arch_signal_trampolines[] = {
        /* mov x8, #139; svc #0. The vDSO has no rules for it. */
        { EM_AARCH64,
          8,
          "\x68\x11\x80\xd2\x01\x00\x00\xd4",
          -1,
          8,
          { AT_4(0), AT_4(4), AT_4(8), AT_4(12), AT_4(16), AT_4(20), AT_4(24), AT_4(28), AT(32) } },
        {},
};
