#include <dwarf.h>

#include "daemon/worker/elf/cfi-program.h"

#define REMEMBERED_MAX 8

/* Besides RULE_RESTORE_SAVED and RULE_RESTORE_VALUE. */
enum {
        REGISTER_UNTOUCHED = 0,
        REGISTER_UNDEFINED,
        REGISTER_INEXPRESSIBLE,
};

typedef struct Row {
        uint64_t cfa_base;
        int64_t cfa_offset;
        Cursor cfa_expression; /* if it is set, in place of those two */
        RuleStep registers[ARCH_REGISTER_COUNT];
} Row;

typedef struct Machine {
        const CfiProgram *program;
        Row row, initial, remembered[REMEMBERED_MAX];
        size_t n_remembered;
} Machine;

static bool fits_step(int64_t number) {
        return number == (int32_t) number;
}

/* Reads the rest of an operation that pushes a register plus an offset. */
static bool read_base(Cursor *cursor, uint8_t op, RuleStep *step) {
        if (op != DW_OP_bregx && (op < DW_OP_breg0 || op > DW_OP_breg31))
                return false;

        uint64_t base = op == DW_OP_bregx ? cursor_uleb(cursor) : (uint64_t) op - DW_OP_breg0;
        int64_t offset = cursor_sleb(cursor);
        step->base = base;
        step->number = (int32_t) offset;
        return base < ARCH_REGISTER_COUNT && fits_step(offset);
}

static bool read_number(Cursor *cursor, uint8_t op, RuleStep *step) {
        int64_t number;

        if (op >= DW_OP_lit0 && op <= DW_OP_lit31)
                number = op - DW_OP_lit0;
        else if (op == DW_OP_constu || op == DW_OP_plus_uconst)
                number = (int64_t) cursor_uleb(cursor);
        else if (op == DW_OP_consts)
                number = cursor_sleb(cursor);
        else if (op >= DW_OP_const1u && op <= DW_OP_const8s) {
                /* They come in pairs, unsigned and signed, of each size. */
                unsigned index = op - DW_OP_const1u, size = 1u << (index / 2);

                number = index % 2 ? cursor_signed(cursor, size) : (int64_t) cursor_unsigned(cursor, size);
        } else
                return false;

        step->number = (int32_t) number;
        cursor->failed |= !fits_step(number);
        return true;
}

/* Returns the number of steps, or 0. */
static size_t translate_cfa(const Row *row, RuleStep *steps) {
        static const uint8_t operators[UINT8_MAX + 1] = {
                [DW_OP_deref] = RULE_LOAD,   [DW_OP_plus] = RULE_ADD, [DW_OP_minus] = RULE_SUBTRACT,
                [DW_OP_mul] = RULE_MULTIPLY, [DW_OP_and] = RULE_AND,  [DW_OP_shl] = RULE_SHIFT_LEFT,
                [DW_OP_ge] = RULE_AT_LEAST,
        };
        Cursor cursor = row->cfa_expression;
        size_t n = 0;

        if (!cursor.next) {
                *steps = (RuleStep){ RULE_PUSH_REGISTER, .base = row->cfa_base,
                                     .number = (int32_t) row->cfa_offset };
                return row->cfa_base < ARCH_REGISTER_COUNT && fits_step(row->cfa_offset);
        }

        while (cursor.next < cursor.end && n + 2 <= RULE_CFA_STEPS_MAX) {
                uint8_t op = cursor_unsigned(&cursor, 1);
                RuleStep *step = &steps[n++];

                *step = (RuleStep){ .op = operators[op] };
                if (read_number(&cursor, op, step))
                        step->op = RULE_PUSH_NUMBER;
                else if (!operators[op] && !read_base(&cursor, op, step))
                        return 0;
                if (op == DW_OP_plus_uconst)
                        steps[n++] = (RuleStep){ .op = RULE_ADD };
        }
        return cursor.next == cursor.end && !cursor.failed ? n : 0;
}

static RuleStep translate_register(Cursor expression, RuleOp op) {
        RuleStep step = { .op = op };

        if (!read_base(&expression, cursor_unsigned(&expression, 1), &step))
                return (RuleStep){ REGISTER_INEXPRESSIBLE };
        if (op == RULE_RESTORE_VALUE && expression.end - expression.next == 1 &&
            *expression.next == DW_OP_deref)
                step.op = RULE_RESTORE_SAVED;
        else if (expression.next != expression.end)
                step.op = REGISTER_INEXPRESSIBLE;
        return step;
}

static int64_t scaled(const Machine *machine, uint64_t number) {
        return (int64_t) (number * machine->program->data_factor);
}

static RuleStep from_cfa(const Machine *machine, RuleOp op, uint64_t number) {
        int64_t offset = scaled(machine, number);

        return (RuleStep){ fits_step(offset) ? op : REGISTER_INEXPRESSIBLE, .base = RULE_BASE_CFA,
                           .number = (int32_t) offset };
}

static RuleStep read_register_rule(const Machine *machine, Cursor *cursor, uint8_t op, uint64_t number) {
        switch (op) {
        case DW_CFA_offset:
        case DW_CFA_offset_extended:
                return from_cfa(machine, RULE_RESTORE_SAVED, cursor_uleb(cursor));
        case DW_CFA_offset_extended_sf:
                return from_cfa(machine, RULE_RESTORE_SAVED, cursor_sleb(cursor));
        case DW_CFA_GNU_negative_offset_extended:
                return from_cfa(machine, RULE_RESTORE_SAVED, -cursor_uleb(cursor));
        case DW_CFA_val_offset:
                return from_cfa(machine, RULE_RESTORE_VALUE, cursor_uleb(cursor));
        case DW_CFA_val_offset_sf:
                return from_cfa(machine, RULE_RESTORE_VALUE, cursor_sleb(cursor));
        case DW_CFA_register: {
                uint64_t base = cursor_uleb(cursor);

                return (RuleStep){ base < ARCH_REGISTER_COUNT ? RULE_RESTORE_VALUE : REGISTER_INEXPRESSIBLE,
                                   .base = base };
        }
        case DW_CFA_expression:
                return translate_register(cursor_take(cursor, cursor_uleb(cursor)), RULE_RESTORE_SAVED);
        case DW_CFA_val_expression:
                return translate_register(cursor_take(cursor, cursor_uleb(cursor)), RULE_RESTORE_VALUE);
        case DW_CFA_restore:
        case DW_CFA_restore_extended:
                return machine->initial.registers[number % ARCH_REGISTER_COUNT];
        case DW_CFA_undefined:
                return (RuleStep){ REGISTER_UNDEFINED };
        default:
                cursor->failed |= op != DW_CFA_same_value;
                return (RuleStep){ REGISTER_UNTOUCHED };
        }
}

/* Returns how far the instruction moves on in the code. */
static uint64_t execute(Machine *machine, Cursor *cursor) {
        uint8_t byte = cursor_unsigned(cursor, 1), op = byte & 0xc0 ?: byte;
        Row *row = &machine->row;

        switch (op) {
        case DW_CFA_advance_loc:
                return byte - op;
        case DW_CFA_advance_loc1:
        case DW_CFA_advance_loc2:
        case DW_CFA_advance_loc4:
                return cursor_unsigned(cursor, 1u << (op - DW_CFA_advance_loc1));
        case DW_CFA_def_cfa:
        case DW_CFA_def_cfa_sf:
        case DW_CFA_def_cfa_register:
                row->cfa_expression.next = NULL;
                row->cfa_base = cursor_uleb(cursor);
                if (op == DW_CFA_def_cfa_register)
                        break;
                [[fallthrough]];
        case DW_CFA_def_cfa_offset:
        case DW_CFA_def_cfa_offset_sf:
                row->cfa_offset = op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset ?
                                          (int64_t) cursor_uleb(cursor) :
                                          scaled(machine, cursor_sleb(cursor));
                break;
        case DW_CFA_def_cfa_expression:
                row->cfa_expression = cursor_take(cursor, cursor_uleb(cursor));
                break;
        case DW_CFA_remember_state:
                cursor->failed |= machine->n_remembered == REMEMBERED_MAX;
                if (!cursor->failed)
                        machine->remembered[machine->n_remembered++] = *row;
                break;
        case DW_CFA_restore_state:
                cursor->failed |= machine->n_remembered == 0;
                if (!cursor->failed)
                        *row = machine->remembered[--machine->n_remembered];
                break;
        case DW_CFA_GNU_args_size:
                cursor_uleb(cursor);
                break;
        case DW_CFA_AARCH64_negate_ra_state: /* Return addresses are stripped whether signed or not. */
        case DW_CFA_nop:
                break;
        default: {
                uint64_t number = op & 0xc0 ? (uint64_t) byte - op : cursor_uleb(cursor);
                RuleStep step = read_register_rule(machine, cursor, op, number);

                if (number < ARCH_REGISTER_COUNT)
                        row->registers[number] = step;
        }
        }
        return 0;
}

static RuleKind translate_row(const CfiProgram *program, const Abi *abi, const Row *row, Answer *answer) {
        UnwindRule *rule = &answer->span.rule;

        if (program->return_register >= ARCH_REGISTER_COUNT ||
            row->registers[program->return_register].op == REGISTER_INEXPRESSIBLE)
                return RULE_OPAQUE;
        if (row->registers[program->return_register].op == REGISTER_UNDEFINED)
                return RULE_OUTERMOST;

        rule->return_register = program->return_register;
        rule->n_steps = rule->n_cfa_steps = translate_cfa(row, answer->steps);
        for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
                if (row->registers[number].op >= RULE_RESTORE_SAVED) {
                        answer->steps[rule->n_steps] = row->registers[number];
                        answer->steps[rule->n_steps++].target = number;
                }

        /* arm64's ld.so leaves out of its frame what the PLT has pushed, which ends with the return address.
         */
        const RuleStep *saved = &row->registers[program->return_register];
        if (abi->link != abi->pc && !program->is_signal && saved->op == RULE_RESTORE_SAVED &&
            saved->base == RULE_BASE_CFA && saved->number == abi->word_size &&
            row->registers[abi->sp].op == REGISTER_UNTOUCHED)
                answer_add_step(answer, RULE_RESTORE_VALUE, abi->sp, RULE_BASE_CFA, 2 * abi->word_size);
        return program->is_signal ? RULE_SIGNAL : RULE_CALL;
}

void cfi_program_run(const CfiProgram *program, const Abi *abi, uint64_t address, Answer *answer) {
        Cursor common = program->common, own = program->own;
        uint64_t start = program->start, end = program->end;
        UnwindRule *rule = &answer->span.rule;
        Machine machine; /* Most of it is never used, so it is not cleared. */

        machine.program = program;
        machine.n_remembered = 0;
        machine.initial = machine.row = (Row){ .cfa_base = UINT64_MAX };
        while (common.next < common.end && !common.failed)
                execute(&machine, &common);
        machine.initial = machine.row;

        while (own.next < own.end && !own.failed) {
                uint64_t distance = execute(&machine, &own) * program->code_factor;

                if (distance > address - start) {
                        end = start + MIN(distance, end - start);
                        break;
                }
                start += distance;
        }

        answer_narrow(answer, start, end);
        rule->kind = common.failed || own.failed ? RULE_OPAQUE :
                                                   translate_row(program, abi, &machine.row, answer);
        if (rule->kind == RULE_OPAQUE || !rule_is_valid(rule, answer->steps))
                *rule = (UnwindRule){ RULE_OPAQUE };
        rule->has_frame_record = rule_finds_frame_record(rule, answer->steps, abi);
}
