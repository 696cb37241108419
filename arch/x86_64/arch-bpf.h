/* The kernel's registers, for the stack copier. Field offsets are filled in when it is loaded. */
#pragma once

struct pt_regs {
        unsigned long ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15, ip;
        unsigned short cs;
} __attribute__((preserve_access_index));

struct thread_struct {
        unsigned long fsbase, gsbase;
} __attribute__((preserve_access_index));

#define ARCH_STACK_POINTER(regs) BPF_CORE_READ(regs, sp)
#define ARCH_READ_REGISTERS(regs, input)                                                                    \
        do {                                                                                                \
                const struct pt_regs *r = (regs);                                                           \
                __u64 *v = (input)->registers;                                                              \
                v[0] = r->ax, v[1] = r->dx, v[2] = r->cx, v[3] = r->bx, v[4] = r->si, v[5] = r->di;         \
                v[8] = r->r8, v[9] = r->r9, v[10] = r->r10, v[11] = r->r11;                                 \
                v[12] = r->r12, v[13] = r->r13, v[14] = r->r14, v[15] = r->r15;                             \
                (input)->fp = v[6] = r->bp, (input)->sp = v[7] = r->sp, (input)->pc = v[16] = r->ip;        \
        } while (0)
#define ARCH_GOROUTINE(regs) BPF_CORE_READ(regs, r14)
#define ARCH_THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)

/* The tracepoint at the start of the interrupt that runs irq_work. */
#define ARCH_IRQ_WORK_TRACEPOINT "irq_work_entry"

#define USER32_CS 0x23

/* In the order of ARCH_PERF_REGISTERS. Returns whether they are those of 32-bit code. */
static __always_inline int arch_save_registers(__u64 *values, const struct pt_regs *regs) {
        const __u64 saved[] = { regs->ax,  regs->bx,  regs->cx,  regs->dx,  regs->si, regs->di,
                                regs->bp,  regs->sp,  regs->ip,  regs->r8,  regs->r9, regs->r10,
                                regs->r11, regs->r12, regs->r13, regs->r14, regs->r15 };

        __builtin_memcpy(values, saved, sizeof(saved));
        return BPF_CORE_READ(regs, cs) == USER32_CS;
}
