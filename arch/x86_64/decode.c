#include <Zydis/Zydis.h>
#include <string.h>

#include "arch/code.h"

typedef struct Decoded {
        const Abi *abi;
        uint64_t next;
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

/* The DWARF number of the general register that holds this one. */
static unsigned register_number(const Decoded *decoded, ZydisRegister name) {
        static const uint8_t dwarf_64[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

        if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
                return REGISTER_UNKNOWN;
        return decoded->abi->word_size == 8 ? dwarf_64[whole - ZYDIS_REGISTER_RAX] :
                                              whole - ZYDIS_REGISTER_RAX;
}

static unsigned whole_register(const Decoded *decoded, const ZydisDecodedOperand *operand) {
        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 8 * decoded->abi->word_size ?
                       register_number(decoded, operand->reg.value) :
                       REGISTER_UNKNOWN;
}

static void add_access(const Decoded *decoded,
                       EffectKind kind,
                       unsigned operand,
                       const ZydisDecodedOperand *memory,
                       Instruction *ret) {
        ZydisRegister base = memory->mem.base;
        int64_t offset = memory->mem.disp.value;

        if (memory->mem.index != ZYDIS_REGISTER_NONE ||
            (decoded->instruction.attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS)))
                instruction_add(ret, kind, operand, REGISTER_UNKNOWN, 0);
        else if (base == ZYDIS_REGISTER_RIP)
                instruction_add(ret, kind, operand, REGISTER_ZERO, (int64_t) (decoded->next + offset));
        else
                instruction_add(ret, kind, operand,
                                base == ZYDIS_REGISTER_NONE ? REGISTER_ZERO : register_number(decoded, base),
                                offset);
}

static void add_push(const Abi *abi, unsigned operand, Instruction *ret) {
        instruction_add(ret, EFFECT_STORE, operand, abi->sp, -abi->word_size);
        instruction_add(ret, EFFECT_SET, abi->sp, abi->sp, -abi->word_size);
}

static void add_pop(const Abi *abi, unsigned operand, Instruction *ret) {
        instruction_add(ret, EFFECT_LOAD, operand, abi->sp, 0);
        if (operand != abi->sp)
                instruction_add(ret, EFFECT_SET, abi->sp, abi->sp, abi->word_size);
}

static void add_effects(const Decoded *decoded, Instruction *ret) {
        const Abi *abi = decoded->abi;
        const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
        unsigned destination = whole_register(decoded, to), source = whole_register(decoded, from);
        bool has_constant = destination != REGISTER_UNKNOWN && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

        switch (decoded->instruction.mnemonic) {
        case ZYDIS_MNEMONIC_PUSH:
        case ZYDIS_MNEMONIC_PUSHFD:
        case ZYDIS_MNEMONIC_PUSHFQ:
                add_push(abi, decoded->instruction.operand_count_visible ? destination : REGISTER_UNKNOWN,
                         ret);
                break;
        case ZYDIS_MNEMONIC_POP:
        case ZYDIS_MNEMONIC_POPFD:
        case ZYDIS_MNEMONIC_POPFQ:
                add_pop(abi, decoded->instruction.operand_count_visible ? destination : REGISTER_UNKNOWN,
                        ret);
                break;
        case ZYDIS_MNEMONIC_LEAVE:
                instruction_add(ret, EFFECT_SET, abi->sp, abi->fp, 0);
                add_pop(abi, abi->fp, ret);
                break;
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_SUB:
                if (has_constant)
                        instruction_add(ret, EFFECT_SET, destination, destination,
                                        decoded->instruction.mnemonic == ZYDIS_MNEMONIC_ADD ?
                                                from->imm.value.s :
                                                -from->imm.value.s);
                break;
        case ZYDIS_MNEMONIC_AND:
                if (has_constant && destination == abi->sp)
                        instruction_add(ret, EFFECT_ALIGN, destination, destination, 0);
                break;
        case ZYDIS_MNEMONIC_XOR:
                if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && from->type == to->type &&
                    from->reg.value == to->reg.value && to->size >= 32)
                        instruction_add(ret, EFFECT_SET, register_number(decoded, to->reg.value),
                                        REGISTER_ZERO, 0);
                break;
        case ZYDIS_MNEMONIC_LEA:
                if (destination != REGISTER_UNKNOWN)
                        add_access(decoded, EFFECT_SET, destination, from, ret);
                break;
        case ZYDIS_MNEMONIC_MOV:
                if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
                        add_access(decoded, EFFECT_STORE, source, to, ret);
                else if (destination != REGISTER_UNKNOWN && from->type == ZYDIS_OPERAND_TYPE_MEMORY)
                        add_access(decoded, EFFECT_LOAD, destination, from, ret);
                else if (destination != REGISTER_UNKNOWN)
                        instruction_add(ret, EFFECT_SET, destination, source, 0);
                break;
        default:
                break;
        }

        if (ret->n_effects > 0)
                return;
        FOREACH_ARRAY (operand, decoded->operands, decoded->instruction.operand_count)
                if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
                        ret->clobbered |= REGISTER_BIT(register_number(decoded, operand->reg.value));
}

/* 32-bit assemblers pad with instructions that set a register to itself. */
static bool is_idle(const Instruction *instruction) {
        const Effect *effect = instruction->effects;

        return instruction->n_effects == 1 && effect->kind == EFFECT_SET &&
               effect->operand == effect->base && effect->offset == 0;
}

static Flow flow_of(const Decoded *decoded) {
        switch (decoded->instruction.mnemonic) {
        case ZYDIS_MNEMONIC_NOP:
                return FLOW_PADDING;
        case ZYDIS_MNEMONIC_SYSCALL:
        case ZYDIS_MNEMONIC_INT:
                return FLOW_SYSCALL;
        case ZYDIS_MNEMONIC_CALL:
                return FLOW_CALL;
        case ZYDIS_MNEMONIC_JMP:
                return FLOW_JUMP;
        case ZYDIS_MNEMONIC_RET:
                return FLOW_RETURN;
        case ZYDIS_MNEMONIC_HLT:
        case ZYDIS_MNEMONIC_INT3:
        case ZYDIS_MNEMONIC_UD1:
        case ZYDIS_MNEMONIC_UD2:
                return FLOW_TRAP;
        default:
                return decoded->instruction.meta.category == ZYDIS_CATEGORY_COND_BR &&
                                       decoded->instruction.raw.imm[0].is_relative ?
                               FLOW_BRANCH :
                               FLOW_NEXT;
        }
}

bool arch_decode(const Text *text, uint64_t address, Instruction *ret) {
        const Abi *abi = text->abi;
        const uint8_t *bytes = text_bytes(text, address, 1);
        ZydisDecoder decoder;
        Decoded decoded;

        ZydisDecoderInit(&decoder,
                         abi->word_size == 8 ? ZYDIS_MACHINE_MODE_LONG_64 :
                                               ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                         abi->word_size == 8 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
        if (!bytes || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, text->bytes + text->size - bytes,
                                                           &decoded.instruction, decoded.operands)))
                return false;

        decoded.abi = abi;
        decoded.next = address + decoded.instruction.length;
        *ret = (Instruction){ .size = decoded.instruction.length, .flow = flow_of(&decoded) };
        if (decoded.instruction.raw.imm[0].is_relative)
                ret->target = decoded.next + decoded.instruction.raw.imm[0].value.s;

        if (ret->flow == FLOW_CALL && abi->word_size == 4 && ret->target == decoded.next) {
                ret->flow = FLOW_NEXT; /* This is how 32-bit code learns its own address. */
                add_push(abi, REGISTER_UNKNOWN, ret);
        } else if (ret->flow == FLOW_JUMP && decoded.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
                add_access(&decoded, EFFECT_LOAD, abi->pc, &decoded.operands[0], ret);
        else if (ret->flow == FLOW_NEXT) {
                add_effects(&decoded, ret);
                if (is_idle(ret))
                        ret->flow = FLOW_PADDING;
        }
        return true;
}

bool arch_opens_frame(const Text *text, uint64_t address) {
        /* push %rbp; mov %rsp, %rbp, perhaps after endbr64 */
        const uint8_t *bytes = address % 16 == 0 ? text_bytes(text, address, 8) : NULL;

        return bytes && (memcmp(bytes, "\x55\x48\x89\xe5", 4) == 0 ||
                         memcmp(bytes, "\xf3\x0f\x1e\xfa\x55\x48\x89\xe5", 8) == 0);
}
