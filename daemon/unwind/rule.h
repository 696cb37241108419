/* How to get from one frame to its caller. The worker distils these from a file's call frame information. */
#pragma once

#include "arch/arch.h"

typedef enum RuleKind {
        RULE_NONE, /* the file does not say, as with JIT code: the frame pointer is tried */
        RULE_CALL,
        RULE_SIGNAL,    /* the frame below was interrupted, not called */
        RULE_OUTERMOST, /* a thread's entry point */
        RULE_CLONE,     /* just after clone(): a call in the parent, and outermost in the new thread */
        RULE_OPAQUE,    /* the frame pointer may be a caller's, and would skip a frame */
        RULE_KIND_COUNT,
} RuleKind;

typedef enum RuleOp {
        /* A stack machine with no jumps, which leaves the canonical frame address (CFA): the caller's sp. */
        RULE_PUSH_REGISTER, /* base + number */
        RULE_PUSH_NUMBER,
        RULE_LOAD,
        RULE_ADD,
        RULE_SUBTRACT,
        RULE_MULTIPLY,
        RULE_AND,
        RULE_SHIFT_LEFT,
        RULE_AT_LEAST,

        /* The caller's registers. One that no step names keeps its value. */
        RULE_RESTORE_SAVED, /* target = the word at base + number */
        RULE_RESTORE_VALUE, /* target = base + number */
} RuleOp;

#define RULE_BASE_CFA ARCH_REGISTER_COUNT

typedef struct RuleStep {
        uint8_t op, target, base, reserved;
        int32_t number;
} RuleStep;

#define RULE_CFA_STEPS_MAX 16
#define RULE_STEPS_MAX (RULE_CFA_STEPS_MAX + ARCH_REGISTER_COUNT)

typedef struct UnwindRule {
        uint8_t kind;
        uint8_t return_register;
        uint8_t has_frame_record : 1; /* fp points at the caller's fp and the return address */
        uint8_t is_inferred : 1;      /* its file has no rule for this code */
        uint8_t reserved : 6;         /* Rules are compared and hashed as bytes. */
        uint8_t n_cfa_steps, n_steps;
} UnwindRule;

/* Whether it is safe to follow. Rules come from a process that reads untrusted files. */
bool rule_is_valid(const UnwindRule *rule, const RuleStep *steps);

/* The value for has_frame_record. */
bool rule_finds_frame_record(const UnwindRule *rule, const RuleStep *steps, const Abi *abi);
