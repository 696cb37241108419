/* The kernel's registers, for the stack copier. Field offsets are filled in when it is loaded. */
#pragma once

struct pt_regs {
        unsigned long sp, r14;
} __attribute__((preserve_access_index));

struct thread_struct {
        unsigned long fsbase, gsbase;
} __attribute__((preserve_access_index));

#define ARCH_STACK_POINTER(regs) BPF_CORE_READ(regs, sp)
#define ARCH_GOROUTINE(regs) BPF_CORE_READ(regs, r14)
#define ARCH_THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
