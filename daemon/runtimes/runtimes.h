/* Finds the language runtimes in processes, and runs their modules. This is the side that the collector and
 * the walk see; the modules see runtime.h. */
#pragma once

#include "daemon/perf/copier.h"
#include "daemon/runtimes/runtime.h"

#define RUNTIMES_PER_PROCESS_MAX 4

typedef struct Runtimes Runtimes;

Runtimes *runtimes_new(Offload *offload, Symbols *symbols);
/* After the offload has gone, and before the tasks go. */
void runtimes_stop(Runtimes *runtimes);
/* After the tasks and the symbols have gone. */
void runtimes_free(Runtimes *runtimes);

/* The copier that runs capture programs from now on, or NULL. */
void runtimes_set_copier(Runtimes *runtimes, Copier *copier);

/* Looks at a frame's code for a sign of a runtime. Returns 1 if one is new, so that the walk should start
 * over, and -EAGAIN if files are still being read. */
int runtimes_notice(Runtimes *runtimes, const AddressSpace *space, uint64_t address, const Code *code);

/* The frames of one sample, innermost first. */
typedef struct Stack {
        Runtimes *runtimes;
        const Frame **frames; /* room for STACK_DEPTH_MAX */
        size_t n_frames;
        bool overflowed;
} Stack;

static inline void stack_append(Stack *stack, const Frame *frame) {
        __builtin_prefetch(frame);
        if (stack->n_frames < STACK_DEPTH_MAX)
                stack->frames[stack->n_frames++] = frame;
        else
                stack->overflowed = true;
}

/* The walks of all runtimes in one process. */
typedef struct RuntimeWalks {
        size_t n;
        RuntimeWalk items[RUNTIMES_PER_PROCESS_MAX];
} RuntimeWalks;

/* Only for a process whose `runtimes` are set. Each walk starts as a copy of `common`. */
void runtime_walks_begin(RuntimeWalks *walks, const RuntimeWalk *common, const SampleRecord *sample);
RuntimeStep runtime_walks_step(RuntimeWalks *walks);
bool runtime_walks_must_wait(const RuntimeWalks *walks);
bool runtime_walks_must_confirm(const RuntimeWalks *walks);
void runtime_walks_end(RuntimeWalks *walks);

typedef enum Confirmation {
        CONFIRMATION_PENDING,
        CONFIRMATION_GIVEN,
        CONFIRMATION_REFUSED,
} Confirmation;

/* Whether the frames stand that a walk at that time had to have confirmed. */
Confirmation runtimes_confirm(const Process *process, nsec_t walked);

/* The frame as FRAME_PLUMBING. It lasts for the walk. */
const Frame *runtimes_hide(Runtimes *runtimes, const Frame *frame);

/* Submits the reads that are wanted. */
void runtimes_flush(Runtimes *runtimes);

/* The first read of a process holds only if no exec or pid re-use came before it. So it waits for the next
 * drain, and is applied after it. */
bool runtimes_await_drain(const Runtimes *runtimes);
void runtimes_drained(Runtimes *runtimes, nsec_t until);

/* Closes what is idle or gone. Called every few seconds. */
void runtimes_sweep(Runtimes *runtimes, nsec_t now);
