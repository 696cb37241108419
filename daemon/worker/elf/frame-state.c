#include <stdckdint.h>

#include "daemon/worker/elf/frame-state.h"

static const Value unknown = { REGISTER_UNKNOWN };

static Value value_plus(Value value, int64_t offset) {
        int32_t sum;

        return value.base == REGISTER_UNKNOWN || ckd_add(&sum, value.offset, offset) ?
                       unknown :
                       (Value){ value.base, sum };
}

/* The caller's sp. */
static Value cfa_of(const Abi *abi) {
        return (Value){ abi->sp, abi->link == abi->pc ? abi->word_size : 0 };
}

void frame_state_init(FrameState *state, const Abi *abi) {
        *state = (FrameState){ .abi = abi };
        for (unsigned number = 0; number < G_N_ELEMENTS(state->registers); number++)
                state->registers[number] = number == abi->pc ? unknown : (Value){ number };
        if (abi->link == abi->pc)
                state->slots[state->n_slots++] = (Slot){ { abi->sp }, { abi->link } };
}

static Value load(const FrameState *state, Value address) {
        FOREACH_ARRAY (slot, state->slots, state->n_slots)
                if (value_equal(slot->address, address))
                        return slot->value;
        return unknown;
}

static const Slot *slot_holding(const FrameState *state, Value value) {
        FOREACH_ARRAY (slot, state->slots, state->n_slots)
                if (value_equal(slot->value, value))
                        return slot;
        return NULL;
}

/* Those from low to just below high. */
static void forget_slots(FrameState *state, unsigned base, int64_t low, int64_t high) {
        size_t n = 0;

        FOREACH_ARRAY (slot, state->slots, state->n_slots)
                if (slot->address.base != base || slot->address.offset < low || slot->address.offset >= high)
                        state->slots[n++] = *slot;
        state->n_slots = n;
}

static bool is_wanted(const Abi *abi, unsigned number) {
        return number == abi->link || (abi->preserved & REGISTER_BIT(number));
}

static bool store(FrameState *state, Value address, Value value) {
        const Abi *abi = state->abi;

        if (address.base != abi->sp && address.base != VALUE_ALIGNED)
                return true;
        forget_slots(state, address.base, address.offset, (int64_t) address.offset + 1);

        bool is_saved = slot_holding(state, value);
        bool matters = value.base == abi->sp ? address.base == VALUE_ALIGNED :
                                               value.offset == 0 && is_wanted(abi, value.base);
        if (matters && !is_saved && state->n_slots < FRAME_SLOTS_MAX)
                state->slots[state->n_slots++] = (Slot){ address, value };
        return value.base != VALUE_STALE_LINK && !(is_saved && value.base == abi->link);
}

static void assign(FrameState *state, unsigned number, Value value) {
        Value old = state->registers[number];

        if (number >= ARCH_REGISTER_COUNT || number == state->abi->pc)
                return;
        state->registers[number] = value;

        if (number == state->abi->sp && value.base == state->abi->sp)
                forget_slots(state, VALUE_ALIGNED, INT64_MIN, INT64_MAX);
        if (number == state->abi->sp && (value.base != old.base || value.offset > old.offset))
                forget_slots(state, value.base, INT64_MIN, value.offset);
}

bool frame_state_apply(FrameState *state, const Instruction *instruction) {
        const Abi *abi = state->abi;
        uint64_t clobbered = instruction->clobbered;
        bool plausible = true;

        FOREACH_ARRAY (effect, instruction->effects, instruction->n_effects) {
                Value value = value_plus(state->registers[effect->base], effect->offset);

                if (effect->kind == EFFECT_STORE)
                        plausible &= store(state, value, state->registers[effect->operand]);
                else if (effect->kind == EFFECT_ALIGN)
                        assign(state, effect->operand,
                               state->registers[abi->sp].base == VALUE_ALIGNED ? unknown :
                                                                                 (Value){ VALUE_ALIGNED });
                else
                        assign(state, effect->operand,
                               effect->kind == EFFECT_LOAD ? load(state, value) : value);
        }

        if (instruction->flow == FLOW_CALL)
                clobbered = ~(abi->preserved | REGISTER_BIT(abi->sp));
        for (clobbered &= REGISTER_BIT(ARCH_REGISTER_COUNT) - 1; clobbered != 0; clobbered &= clobbered - 1)
                assign(state, __builtin_ctzll(clobbered), unknown);
        if (instruction->flow == FLOW_CALL)
                assign(state, abi->link, (Value){ VALUE_STALE_LINK });
        return plausible;
}

bool frame_state_has_record(const FrameState *state) {
        return value_equal(load(state, state->registers[state->abi->fp]), (Value){ state->abi->fp });
}

int64_t frame_state_size(const FrameState *state) {
        Value sp = state->registers[state->abi->sp];

        return sp.base == state->abi->sp ? (int64_t) cfa_of(state->abi).offset - sp.offset : -1;
}

/* Puts a value as a register plus an offset. Any register but sp and a true fp may be a pointer that moves
 * in a loop, so those two come first. */
static bool express(const FrameState *state, Value value, RuleStep *step) {
        const Abi *abi = state->abi;
        unsigned number = frame_state_has_record(state) && state->registers[abi->fp].base == value.base ?
                                  abi->fp :
                                  abi->sp;

        for (unsigned other = ARCH_REGISTER_COUNT;
             other-- > 0 && state->registers[number].base != value.base;)
                number = other;

        step->base = number;
        return state->registers[number].base == value.base &&
               !ckd_sub(&step->number, value.offset, state->registers[number].offset);
}

/* Returns the number of steps, or 0. */
static size_t express_cfa(const FrameState *state, RuleStep *steps) {
        Value cfa = cfa_of(state->abi);

        /* After sp was aligned, the old one is on the stack or in a register. */
        steps[0] = (RuleStep){ RULE_PUSH_REGISTER };
        FOREACH_ARRAY (slot, state->slots, state->n_slots)
                if (slot->value.base == cfa.base &&
                    !(frame_state_has_record(state) && state->registers[state->abi->fp].base == cfa.base) &&
                    express(state, slot->address, steps)) {
                        steps[1] = (RuleStep){ RULE_LOAD };
                        steps[2] =
                                (RuleStep){ RULE_PUSH_NUMBER,
                                            .number =
                                                    value_plus(cfa, -(int64_t) slot->value.offset).offset };
                        steps[3] = (RuleStep){ RULE_ADD };
                        return 4;
                }
        return express(state, cfa, steps);
}

static bool express_register(const FrameState *state, unsigned number, RuleStep *step) {
        const Slot *slot = slot_holding(state, (Value){ number });

        *step = (RuleStep){ slot ? RULE_RESTORE_SAVED : RULE_RESTORE_VALUE, number, RULE_BASE_CFA };
        if (slot && slot->address.base == state->abi->sp)
                return !ckd_sub(&step->number, slot->address.offset, cfa_of(state->abi).offset);
        if (slot)
                return express(state, slot->address, step);

        step->base = number;
        return value_equal(state->registers[number], (Value){ number }) ||
               (express(state, (Value){ number }, step) && step->number == 0);
}

bool frame_state_keeps(const FrameState *state, unsigned number) {
        return express_register(state, number, &(RuleStep){});
}

UnwindRule frame_state_rule(const FrameState *state, RuleStep steps[static RULE_STEPS_MAX]) {
        const Abi *abi = state->abi;
        UnwindRule rule = { RULE_CALL, .return_register = abi->link };

        rule.n_steps = rule.n_cfa_steps = express_cfa(state, steps);
        if (rule.n_steps == 0 || !frame_state_keeps(state, abi->link))
                return (UnwindRule){ RULE_OPAQUE };

        for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++) {
                RuleStep *step = &steps[rule.n_steps];

                if (is_wanted(abi, number) && express_register(state, number, step) &&
                    (step->op == RULE_RESTORE_SAVED || step->base != number))
                        rule.n_steps++;
        }
        rule.has_frame_record = rule_finds_frame_record(&rule, steps, abi);
        return rule;
}
