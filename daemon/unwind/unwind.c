#include <string.h>

#include "daemon/unwind/unwind.h"

/* Steps that do not rise: off a signal stack, or out of a function whose return address is in a register. */
#define DETOURS_MAX 8

#define PREFETCH_SIZE (2 * KIB)

bool rule_is_valid(const UnwindRule *rule, const RuleStep *steps) {
        unsigned depth = 0;

        if (rule->kind >= RULE_KIND_COUNT || rule->return_register >= ARCH_REGISTER_COUNT ||
            rule->n_cfa_steps > RULE_CFA_STEPS_MAX || rule->n_steps < rule->n_cfa_steps ||
            rule->n_steps - rule->n_cfa_steps > ARCH_REGISTER_COUNT)
                return false;

        FOREACH_ARRAY (step, steps, rule->n_cfa_steps) {
                unsigned n_operands = step->op <= RULE_PUSH_NUMBER ? 0 : step->op == RULE_LOAD ? 1 : 2;

                if (step->op > RULE_AT_LEAST || step->base >= ARCH_REGISTER_COUNT || depth < n_operands)
                        return false;
                depth = depth - n_operands + 1;
        }

        FOREACH_ARRAY (step, steps + rule->n_cfa_steps, rule->n_steps - rule->n_cfa_steps)
                if ((step->op != RULE_RESTORE_SAVED && step->op != RULE_RESTORE_VALUE) ||
                    step->target >= ARCH_REGISTER_COUNT || step->base > RULE_BASE_CFA)
                        return false;

        return depth > 0 || rule->kind == RULE_NONE || rule->kind == RULE_OUTERMOST ||
               rule->kind == RULE_OPAQUE;
}

bool rule_finds_frame_record(const UnwindRule *rule, const RuleStep *steps, const Abi *abi) {
        const RuleStep *fp = NULL, *return_address = NULL;

        FOREACH_ARRAY (step, steps + rule->n_cfa_steps, rule->n_steps - rule->n_cfa_steps)
                if (step->op == RULE_RESTORE_SAVED && step->base == RULE_BASE_CFA) {
                        fp = step->target == abi->fp ? step : fp;
                        return_address = step->target == rule->return_register ? step : return_address;
                }

        return rule->kind == RULE_CALL && fp && return_address &&
               (int64_t) return_address->number - fp->number == abi->word_size &&
               (abi->frame_record_implied || (rule->n_cfa_steps == 1 && steps[0].base == abi->fp));
}

void unwinder_init(Unwinder *unwinder, const Registers *registers, StackView stack, CallChain chain) {
        *unwinder = (Unwinder){
                .registers = *registers,
                .stack = stack,
                .interrupted = true,
                .chain = chain,
                .chain_fp = registers->values[registers->abi->fp],
        };

        /* The copy is in no cache of this CPU, and each step needs a word that the one before has located.
         */
        prefetch_bytes(stack.bytes, MIN(stack.size, PREFETCH_SIZE));
}

bool unwinder_load(const Unwinder *unwinder, uint64_t address, uint64_t *ret) {
        uint64_t offset = address - unwinder->stack.address;
        size_t word_size = unwinder->registers.abi->word_size;
        uint32_t half;

        if (offset >= unwinder->stack.size || unwinder->stack.size - offset < word_size)
                return false;

        __builtin_prefetch(unwinder->stack.bytes + offset + PREFETCH_SIZE);
        if (word_size == sizeof(*ret))
                memcpy(ret, unwinder->stack.bytes + offset, sizeof(*ret));
        else {
                memcpy(&half, unwinder->stack.bytes + offset, sizeof(half));
                *ret = half;
        }
        return true;
}

static uint64_t combine(RuleOp op, uint64_t a, uint64_t b) {
        switch (op) {
        case RULE_ADD:
                return a + b;
        case RULE_SUBTRACT:
                return a - b;
        case RULE_MULTIPLY:
                return a * b;
        case RULE_AND:
                return a & b;
        case RULE_SHIFT_LEFT:
                return a << (b % 64);
        default:
                return (int64_t) a >= (int64_t) b;
        }
}

static bool compute_cfa(const Unwinder *unwinder, const RuleStep *steps, size_t n_steps, uint64_t *ret) {
        uint64_t below[RULE_CFA_STEPS_MAX], top = 0;
        size_t depth = 0;

        FOREACH_ARRAY (step, steps, n_steps)
                if (step->op <= RULE_PUSH_NUMBER) {
                        below[depth++] = top;
                        top = step->number +
                              (step->op == RULE_PUSH_REGISTER ? unwinder->registers.values[step->base] : 0);
                } else if (step->op == RULE_LOAD) {
                        if (!unwinder_load(unwinder, top, &top))
                                return false;
                } else if (depth > 0)
                        top = combine(step->op, below[--depth], top);

        *ret = top;
        return true;
}

static UnwindResult follow_rule(Unwinder *unwinder, const UnwindRule *rule, const RuleStep *steps) {
        const Registers *callee = &unwinder->registers;
        const Abi *abi = callee->abi;
        uint64_t sp = callee->values[abi->sp], cfa;
        Registers caller = *callee;
        bool from_stack = false, from_register = unwinder->interrupted;

        if (!compute_cfa(unwinder, steps, rule->n_cfa_steps, &cfa))
                return UNWIND_BEYOND_COPY;
        caller.values[abi->sp] = cfa;

        FOREACH_ARRAY (step, steps + rule->n_cfa_steps, rule->n_steps - rule->n_cfa_steps) {
                uint64_t address =
                        (step->base == RULE_BASE_CFA ? cfa : callee->values[step->base]) + step->number;

                if (step->op == RULE_RESTORE_VALUE)
                        caller.values[step->target] = address;
                else if (address < sp && unwinder->interrupted && step->target != rule->return_register)
                        continue; /* Popped already: compilers leave such rules standing in epilogues. */
                else if (!unwinder_load(unwinder, address, &caller.values[step->target]))
                        return address < sp ? UNWIND_STUCK : UNWIND_BEYOND_COPY;

                if (step->target == rule->return_register)
                        *(step->op == RULE_RESTORE_SAVED ? &from_stack : &from_register) = true;
        }

        /* Only a leaf can have its return address where the call left it. */
        uint64_t pc = arch_return_address(caller.values[rule->return_register]);
        if (!from_stack && (!from_register || pc == callee->values[abi->pc]))
                return UNWIND_STUCK;

        /* A stack unwinds upwards, which also ends rules that would loop. */
        uint64_t caller_sp = caller.values[abi->sp];
        if (rule->kind != RULE_SIGNAL && (caller_sp < sp || (caller_sp == sp && from_stack)))
                return UNWIND_STUCK;
        if (caller_sp <= sp && ++unwinder->n_detours > DETOURS_MAX)
                return UNWIND_STUCK;

        /* An entry point that jumps to C leaves it a link register and a frame pointer of zero, as does
         * exec. */
        if (abi->link != abi->pc && pc == 0 && caller.values[abi->fp] == 0 &&
            (callee->values[abi->fp] != 0 || !from_stack))
                return UNWIND_COMPLETE;

        caller.values[abi->pc] = pc;
        unwinder->registers = caller;
        unwinder->interrupted = rule->kind == RULE_SIGNAL;
        return UNWIND_NEXT;
}

static UnwindResult follow_frame_pointer(Unwinder *unwinder) {
        const Abi *abi = unwinder->registers.abi;
        uint64_t *values = unwinder->registers.values, fp = values[abi->fp], caller_fp, return_address;

        if (fp < values[abi->sp] || fp % abi->word_size != 0)
                return UNWIND_STUCK;
        if (!unwinder_load(unwinder, fp, &caller_fp) ||
            !unwinder_load(unwinder, fp + abi->word_size, &return_address))
                return UNWIND_BEYOND_COPY;

        values[abi->sp] = fp + 2 * (uint64_t) abi->word_size;
        values[abi->fp] = caller_fp;
        values[abi->pc] = arch_return_address(return_address);
        unwinder->interrupted = false;
        return UNWIND_NEXT;
}

/* Retraces the kernel's walk over the copy. If it passes through this frame's record, then the kernel read
 * this frame's return address there. */
static bool join_chain(Unwinder *unwinder) {
        uint64_t fp = unwinder->chain_fp;

        for (size_t i = 1; i < unwinder->chain.length; i++) {
                if (fp == unwinder->registers.values[unwinder->registers.abi->fp]) {
                        unwinder->chain_next = i;
                        return true;
                }
                if (!unwinder_load(unwinder, fp, &fp))
                        break;
        }
        return false;
}

UnwindResult unwinder_step(Unwinder *unwinder, const UnwindRule *rule, const RuleStep *steps) {
        const Registers *registers = &unwinder->registers;

        if (rule->kind == RULE_OUTERMOST || (rule->kind == RULE_CLONE && unwinder->interrupted &&
                                             registers->values[registers->abi->result] == 0))
                return UNWIND_COMPLETE;
        if (rule->kind == RULE_OPAQUE)
                return UNWIND_STUCK;

        /* Through a frame with no record, the chain would skip a caller unnoticed. */
        bool has_record = rule->kind == RULE_NONE || rule->has_frame_record;

        if (unwinder->chain_next == 0) {
                UnwindResult result = rule->kind == RULE_NONE ? follow_frame_pointer(unwinder) :
                                                                follow_rule(unwinder, rule, steps);
                if (result == UNWIND_NEXT || !has_record || !join_chain(unwinder))
                        return result;
        }

        if (!has_record || unwinder->chain_next >= unwinder->chain.length)
                return UNWIND_BEYOND_COPY;

        unwinder->registers.values[unwinder->registers.abi->pc] =
                arch_return_address(unwinder->chain.addresses[unwinder->chain_next++]);
        unwinder->interrupted = false;
        return UNWIND_NEXT;
}

UnwindResult unwinder_return_from(Unwinder *unwinder, uint64_t slot) {
        const Abi *abi = unwinder->registers.abi;
        int32_t size = (int32_t) (slot - unwinder->registers.values[abi->sp]) + abi->word_size;
        const RuleStep steps[] = { { RULE_PUSH_REGISTER, .base = abi->sp, .number = size },
                                   { RULE_RESTORE_SAVED, abi->link, RULE_BASE_CFA,
                                     .number = -abi->word_size } };

        return follow_rule(unwinder, &(UnwindRule){ RULE_CALL, abi->link, .n_cfa_steps = 1, .n_steps = 2 },
                           steps);
}

uint64_t unwinder_guess(const Unwinder *unwinder,
                        uint64_t low,
                        uint64_t high,
                        bool (*visit)(void *userdata, uint64_t address),
                        void *userdata) {
        const Abi *abi = unwinder->registers.abi;
        uint64_t word;

        for (uint64_t address = unwinder->registers.values[abi->sp]; unwinder_load(unwinder, address, &word);
             address += abi->word_size) {
                word = arch_return_address(word);
                if (word > low && word <= high && !visit(userdata, word - 1))
                        return address;
        }

        for (size_t i = unwinder->chain_next; i > 0 && i < unwinder->chain.length; i++)
                visit(userdata, arch_return_address(unwinder->chain.addresses[i]) - 1);
        return UINT64_MAX;
}
