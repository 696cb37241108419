#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/cfi.h"

/* The forms that every linker and assembler of our CPUs writes. */
#define TABLE_ENCODING (DW_EH_PE_datarel | DW_EH_PE_sdata4)
#define START_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

typedef struct TableEntry {
        int32_t start, fde;
} TableEntry;

struct Cfi {
        Dwarf_CFI *frames;
        const Abi *abi;

        /* Where functions start, which libdw knows but does not tell. */
        const TableEntry *table;
        size_t table_length;
        uint64_t table_base;
        GArray *own_table;
};

static bool use_search_table(Cfi *cfi, Elf *elf) {
        static const uint8_t usual_header[] = { 1, START_ENCODING, DW_EH_PE_udata4, TABLE_ENCODING };
        const size_t header_size = 12;
        GElf_Phdr segment;
        size_t file_size;

        const char *file = elf_rawfile(elf, &file_size);
        for (int i = 0; file && i <= UINT16_MAX && gelf_getphdr(elf, i, &segment); i++) {
                if (segment.p_type != PT_GNU_EH_FRAME || segment.p_offset % sizeof(int32_t) != 0 ||
                    segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset ||
                    segment.p_filesz < header_size ||
                    memcmp(file + segment.p_offset, usual_header, sizeof(usual_header)) != 0)
                        continue;

                const uint32_t *header = (const void *) (file + segment.p_offset);
                cfi->table = (const void *) (file + segment.p_offset + header_size);
                cfi->table_length = MIN(header[2], (segment.p_filesz - header_size) / sizeof(TableEntry));
                cfi->table_base = segment.p_vaddr;
                return true;
        }
        return false;
}

static int entry_compare(const void *a, const void *b) {
        return CMP(((const TableEntry *) a)->start, ((const TableEntry *) b)->start);
}

/* gcc links static programs without a search table. */
static void build_search_table(Cfi *cfi, Elf *elf) {
        GElf_Shdr header;
        Elf_Data *data = elf_getdata(elf_section_by_name(elf, ".eh_frame", &header), NULL);
        Dwarf_CFI_Entry entry;

        if (!data)
                return;

        cfi->own_table = g_array_new(false, false, sizeof(TableEntry));
        for (Dwarf_Off offset = 0; dwarf_next_cfi((const uint8_t *) elf_getident(elf, NULL), data, true,
                                                  offset, &offset, &entry) == 0;) {
                int32_t distance;

                if (dwarf_cfi_cie_p(&entry) ||
                    entry.fde.end - entry.fde.start < (ptrdiff_t) sizeof(distance))
                        continue;
                memcpy(&distance, entry.fde.start, sizeof(distance));
                TableEntry added = { (int32_t) (entry.fde.start - (const uint8_t *) data->d_buf +
                                                distance) };
                g_array_append_val(cfi->own_table, added);
        }
        g_array_sort(cfi->own_table, entry_compare);

        cfi->table = (const void *) cfi->own_table->data;
        cfi->table_length = cfi->own_table->len;
        cfi->table_base = header.sh_addr;
}

Cfi *cfi_new(Elf *elf, const Abi *abi) {
        Dwarf_CFI *frames = dwarf_getcfi_elf(elf);
        if (!frames)
                return NULL;

        Cfi *cfi = g_new(Cfi, 1);
        *cfi = (Cfi){ .frames = frames, .abi = abi };
        if (!use_search_table(cfi, elf))
                build_search_table(cfi, elf);
        return cfi;
}

void cfi_free(Cfi *cfi) {
        dwarf_cfi_end(cfi->frames);
        g_clear_pointer(&cfi->own_table, g_array_unref);
        g_free(cfi);
}

static uint64_t function_start(const Cfi *cfi, uint64_t address) {
        size_t n = PARTITION_POINT(i, cfi->table_length, cfi->table_base + cfi->table[i].start <= address);

        return n > 0 ? cfi->table_base + cfi->table[n - 1].start : address;
}

static bool fits_step(uint64_t number) {
        return (int64_t) number == (int32_t) number;
}

/* Reads an operation that pushes a register plus an offset. */
static bool read_base(const Dwarf_Op *op, RuleStep *step) {
        bool short_form = op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31;
        uint64_t base = short_form ? (uint64_t) op->atom - DW_OP_breg0 : op->number;
        uint64_t offset = short_form ? op->number : op->number2;

        step->base = base;
        step->number = (int32_t) offset;
        return (short_form || op->atom == DW_OP_bregx) && base < ARCH_REGISTER_COUNT && fits_step(offset);
}

static bool translate_cfa(const Dwarf_Op *ops, size_t n_ops, Answer *answer) {
        static const uint8_t operators[UINT8_MAX + 1] = {
                [DW_OP_deref] = RULE_LOAD,   [DW_OP_plus] = RULE_ADD, [DW_OP_minus] = RULE_SUBTRACT,
                [DW_OP_mul] = RULE_MULTIPLY, [DW_OP_and] = RULE_AND,  [DW_OP_shl] = RULE_SHIFT_LEFT,
                [DW_OP_ge] = RULE_AT_LEAST,
        };
        RuleStep *step = answer->steps;

        FOREACH_ARRAY (op, ops, n_ops) {
                if (step + 2 > answer->steps + RULE_CFA_STEPS_MAX)
                        return false;

                *step = (RuleStep){ .op = RULE_PUSH_NUMBER, .number = (int32_t) op->number };
                if (operators[op->atom])
                        step->op = operators[op->atom];
                else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
                        step->number = op->atom - DW_OP_lit0;
                else if (op->atom == DW_OP_plus_uconst && fits_step(op->number))
                        *++step = (RuleStep){ .op = RULE_ADD };
                else if (op->atom < DW_OP_const1u || op->atom > DW_OP_consts || !fits_step(op->number)) {
                        step->op = RULE_PUSH_REGISTER;
                        if (!read_base(op, step))
                                return false;
                }
                step++;
        }

        answer->span.rule.n_steps = answer->span.rule.n_cfa_steps = step - answer->steps;
        return n_ops > 0;
}

/* libdw gives a register's place as the CFA or another register, then an offset, then a mark if that is the
 * value itself. */
static bool translate_register(const Dwarf_Op *ops, size_t n_ops, RuleStep *step) {
        step->op = RULE_RESTORE_SAVED;
        if (ops[n_ops - 1].atom == DW_OP_stack_value) {
                step->op = RULE_RESTORE_VALUE;
                n_ops--;
        }

        if (n_ops == 1 && ops[0].atom == DW_OP_regx) {
                *step = (RuleStep){ .op = RULE_RESTORE_VALUE,
                                    .target = step->target,
                                    .base = ops[0].number };
                return ops[0].number < ARCH_REGISTER_COUNT;
        }

        step->base = RULE_BASE_CFA;
        if (n_ops == 0 || ops[0].atom != DW_OP_call_frame_cfa)
                return n_ops == 1 && read_base(ops, step);
        if (n_ops == 2 && ops[1].atom == DW_OP_plus_uconst) {
                step->number = (int32_t) ops[1].number;
                return fits_step(ops[1].number);
        }
        return n_ops == 1 || (n_ops == 2 && read_base(ops + 1, step));
}

static bool has_frame_record(const Abi *abi, const Answer *answer) {
        const UnwindRule *rule = &answer->span.rule;
        const RuleStep *fp = NULL, *return_address = NULL;

        FOREACH_ARRAY (step, answer->steps + rule->n_cfa_steps, rule->n_steps - rule->n_cfa_steps)
                if (step->op == RULE_RESTORE_SAVED && step->base == RULE_BASE_CFA) {
                        fp = step->target == abi->fp ? step : fp;
                        return_address = step->target == rule->return_register ? step : return_address;
                }

        return fp && return_address && return_address->number - fp->number == abi->word_size &&
               (abi->frame_record_implied || (rule->n_cfa_steps == 1 && answer->steps[0].base == abi->fp));
}

static RuleKind translate_frame(const Abi *abi, Dwarf_Frame *frame, Answer *answer) {
        UnwindRule *rule = &answer->span.rule;
        Dwarf_Op storage[3], *ops;
        size_t n_ops;
        bool is_signal;

        int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
        if (return_register < 0 || return_register >= ARCH_REGISTER_COUNT ||
            dwarf_frame_register(frame, return_register, storage, &ops, &n_ops) < 0)
                return RULE_NONE;
        if (n_ops == 0 && ops)
                return RULE_OUTERMOST; /* The return address is "undefined", not "same value". */

        if (dwarf_frame_cfa(frame, &ops, &n_ops) < 0 || !translate_cfa(ops, n_ops, answer))
                return RULE_NONE;

        /* Any other register with no rule is taken to be untouched, since libdw calls rbx undefined. */
        for (int number = 0; number < ARCH_REGISTER_COUNT; number++) {
                RuleStep step = { .target = number };

                if (dwarf_frame_register(frame, number, storage, &ops, &n_ops) < 0 || n_ops == 0 ||
                    !translate_register(ops, n_ops, &step))
                        continue;
                if (number != abi->sp || step.op != RULE_RESTORE_VALUE || step.base != RULE_BASE_CFA ||
                    step.number != 0)
                        answer->steps[rule->n_steps++] = step;
        }

        rule->return_register = return_register;
        rule->has_frame_record = has_frame_record(abi, answer);
        return is_signal ? RULE_SIGNAL : RULE_CALL;
}

static Dwarf_Frame *row_at(Cfi *cfi, uint64_t address, Dwarf_Addr *ret_start, Dwarf_Addr *ret_end) {
        Dwarf_Frame *frame;

        if (dwarf_cfi_addrframe(cfi->frames, address, &frame) < 0)
                return NULL;
        dwarf_frame_info(frame, ret_start, ret_end, NULL);
        return frame;
}

/* After DW_CFA_restore_state, libdw reports the start of the row that was remembered. A start is right only
 * if asking there gives the same row. */
static uint64_t row_true_start(Cfi *cfi, uint64_t address, uint64_t start, uint64_t end) {
        Dwarf_Addr other_start, other_end;

        if (start >= address)
                return address;

        g_autofree Dwarf_Frame *frame = row_at(cfi, start, &other_start, &other_end);
        return frame && other_end == end ? start : address;
}

bool cfi_look_up(Cfi *cfi, uint64_t address, Answer *answer) {
        Dwarf_Addr start, end;

        g_autofree Dwarf_Frame *frame = row_at(cfi, address, &start, &end);
        if (!frame)
                return false;

        UnwindRule *rule = &answer->span.rule;
        rule->kind = translate_frame(cfi->abi, frame, answer);
        if (!rule_is_valid(rule, answer->steps))
                *rule = (UnwindRule){};

        answer_narrow(answer, row_true_start(cfi, address, start, end), MAX(end, address + 1));
        answer->span.function = function_start(cfi, address);
        return true;
}
