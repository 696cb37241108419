/* The kernel's registers, for the stack copier. Field offsets are filled in when it is loaded. */
#pragma once

#include "arch-registers.h"

struct pt_regs {
        __u64 regs[31];
        __u64 sp, pstate;
} __attribute__((preserve_access_index));

struct thread_struct {
        struct {
                unsigned long tp_value;
        } __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

#define ARCH_STACK_POINTER(saved) BPF_CORE_READ(saved, sp)
/* The kernel saves them in DWARF's order. */
#define ARCH_READ_REGISTERS(saved, input)                                                                   \
        do {                                                                                                \
                __u64 *v = (input)->registers;                                                              \
                bpf_probe_read_kernel(v, sizeof((input)->registers), (saved));                              \
                (input)->fp = v[29], (input)->sp = v[31], (input)->pc = v[32];                              \
        } while (0)
#define ARCH_GOROUTINE(saved) BPF_CORE_READ(saved, regs[28])
/* As of the last switch of tasks. A thread gets its value from clone(), and keeps it. */
#define ARCH_THREAD_POINTER(task) BPF_CORE_READ(task, thread.uw.tp_value)

/* The tracepoint at the start of the interrupt that runs irq_work. */
#define ARCH_IRQ_WORK_TRACEPOINT "ipi_entry"

#define PSTATE_32_BIT 0x10

/* In the order of ARCH_PERF_REGISTERS. Returns whether they are those of 32-bit code. */
static __always_inline int arch_save_registers(__u64 *values, const struct pt_regs *saved) {
        bpf_probe_read_kernel(values, ARCH_REGISTER_COUNT * sizeof(__u64), saved);
        return (BPF_CORE_READ(saved, pstate) & PSTATE_32_BIT) != 0;
}
