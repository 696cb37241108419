/* Walks a copy of a user stack, one frame at a time. The caller supplies each frame's rule. */
#pragma once

#include "daemon/perf/record.h"
#include "daemon/unwind/rule.h"

typedef struct Unwinder {
        Registers registers;
        StackView stack;
        bool interrupted; /* pc is where the frame was stopped, not a return address */
        unsigned n_detours;

        CallChain chain; /* the kernel's walk of the frame pointers */
        uint64_t chain_fp;
        size_t chain_next; /* once the walk has joined the chain; 0 before */
} Unwinder;

typedef enum UnwindResult {
        UNWIND_NEXT,
        UNWIND_COMPLETE,
        UNWIND_BEYOND_COPY,
        UNWIND_STUCK,
} UnwindResult;

void unwinder_init(Unwinder *unwinder, const Registers *registers, StackView stack, CallChain chain);

/* The address to look up for the current frame. A return address can lie past the end of its function, so it
 * is the one before. */
static inline uint64_t unwinder_address(const Unwinder *unwinder) {
        return unwinder->registers.values[unwinder->registers.abi->pc] - !unwinder->interrupted;
}

/* A word out of the copy of the stack. */
bool unwinder_load(const Unwinder *unwinder, uint64_t address, uint64_t *ret);

/* A rule of zeroes follows the frame pointer. */
UnwindResult unwinder_step(Unwinder *unwinder, const UnwindRule *rule, const RuleStep *steps);

/* Leaves a frame whose return address is known to be at that place on the stack, as the last of its words.
 */
UnwindResult unwinder_return_from(Unwinder *unwinder, uint64_t slot);

/* Calls back with each word of the rest of the stack that lies in [low, high), as an address to look up, for
 * as long as visit returns true. Returns where on the stack it stopped, or UINT64_MAX at the end. */
uint64_t unwinder_guess(const Unwinder *unwinder,
                        uint64_t low,
                        uint64_t high,
                        bool (*visit)(void *userdata, uint64_t address),
                        void *userdata);
