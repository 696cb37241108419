/* Names kernel addresses: in the kernel itself, in modules and in BPF programs. */
#pragma once

#include "daemon/offload/offload.h"
#include "daemon/perf/record.h"

typedef struct Kernel Kernel;

Kernel *kernel_new(Offload *offload);
/* After the offload has gone. */
void kernel_free(Kernel *kernel);

/* Takes a ksymbol record. */
void kernel_follow(Kernel *kernel, const Record *record);

/* Whether the symbols are good for a chain of that time. If not, they are being read. */
bool kernel_is_ready(Kernel *kernel, CallChain chain, nsec_t time);

typedef enum KernelActivity {
        KERNEL_IDLE = 1 << 0,
        KERNEL_INTERRUPT_WORK = 1 << 1,
        KERNEL_NO_USER_STACK = 1 << 2, /* in an exit or an exec, the user registers mean nothing any more */
} KernelActivity;

KernelActivity kernel_activity(const Kernel *kernel, CallChain chain);

/* Appends to frames, which has room for the chain, and returns how many. They last until the next
 * offload_collect() or kernel_follow(). */
size_t kernel_name_chain(Kernel *kernel, CallChain chain, nsec_t time, const Frame **frames);
