/* What the registers and the stack hold part-way through a function, in terms of what they held at its
 * entry. Running instructions over it gives the unwind rule at each. */
#pragma once

#include "arch/code.h"
#include "daemon/unwind/rule.h"

#define FRAME_SLOTS_MAX 20

/* More bases for a Value. */
enum {
        VALUE_ALIGNED = REGISTER_UNKNOWN + 1, /* sp, when it was rounded down */
        VALUE_STALE_LINK,                     /* what a call has left in the link register */
};

/* What a register held at entry, plus an offset. The return address is the link register's. */
typedef struct Value {
        uint32_t base;
        int32_t offset;
} Value;

typedef struct Slot {
        Value address, value;
} Slot;

typedef struct FrameState {
        const Abi *abi;
        Value registers[REGISTER_UNKNOWN + 1];
        Slot slots[FRAME_SLOTS_MAX];
        size_t n_slots;
} FrameState;

static inline bool value_equal(Value a, Value b) {
        return a.base == b.base && a.offset == b.offset;
}

void frame_state_init(FrameState *state, const Abi *abi);

/* Returns false if it saves the link register a second time, as only the next function's prologue would. */
bool frame_state_apply(FrameState *state, const Instruction *instruction);

/* Whether the caller's value of the register can still be had. */
bool frame_state_keeps(const FrameState *state, unsigned number);
/* Whether fp points at the caller's fp. */
bool frame_state_has_record(const FrameState *state);
/* The bytes between sp and the caller's sp, or -1. */
int64_t frame_state_size(const FrameState *state);

/* RULE_CALL, or RULE_OPAQUE. */
UnwindRule frame_state_rule(const FrameState *state, RuleStep steps[static RULE_STEPS_MAX]);
