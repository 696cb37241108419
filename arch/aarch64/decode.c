/* Only a dozen forms of A64 touch a frame, which does not warrant the megabytes of a disassembler. */

#include <string.h>

#include "arch/code.h"

#define SP 31
#define NOP 0xd503201f

static uint32_t field(uint32_t word, unsigned low, unsigned width) {
        return (word >> low) & ((1u << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width) {
        return (int32_t) (word << (32 - low - width)) >> (32 - width);
}

/* In most operands 31 stands for zero, not for sp. */
static unsigned data_register(uint32_t word, unsigned low) {
        return field(word, low, 5) == SP ? REGISTER_ZERO : field(word, low, 5);
}

static void decode_flow(uint32_t word, uint64_t address, Instruction *ret) {
        if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
                ret->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
                ret->target = address + 4 * signed_field(word, 0, 26);
        } else if ((word & 0xff000000) == 0x54000000 ||
                   (word & 0x7c000000) == 0x34000000) { /* b.cond, cbz, tbz */
                ret->flow = FLOW_BRANCH;
                ret->target = address + 4 * signed_field(word, 5, field(word, 25, 1) ? 14 : 19);
        } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret, also with authentication */
                static const Flow flows[] = { FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP };

                ret->flow = flows[field(word, 21, 2)];
        } else if ((word & 0xff000000) == 0xd4000000) /* svc, brk */
                ret->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_SYSCALL : FLOW_TRAP;
        else if ((word & 0xfff00000) == 0xd5300000) /* mrs */
                ret->clobbered = REGISTER_BIT(data_register(word, 0));
        else if (word == NOP)
                ret->flow = FLOW_PADDING;
}

static void decode_memory(uint32_t word, Instruction *ret) {
        bool is_pair = (word & 0x38000000) == 0x28000000, is_single = (word & 0x38000000) == 0x38000000;
        bool is_vector = field(word, 26, 1), is_load = field(word, 22, is_single ? 2 : 1);
        unsigned base = field(word, 5, 5), size = field(word, 30, 2), mode = 0;
        int64_t offset = 0;
        enum {
                POST_INDEX = 1,
                PRE_INDEX = 3
        };

        if (is_pair) {
                size = is_vector ? 2 + size : 2 + size / 2;
                offset = signed_field(word, 15, 7) * (1 << size);
                mode = field(word, 23, 2);
        } else if (is_single && field(word, 24, 1))
                offset = field(word, 10, 12) << size;
        else if (is_single && !field(word, 21, 1)) {
                offset = signed_field(word, 12, 9);
                mode = field(word, 10, 2);
        } else {
                base = REGISTER_UNKNOWN;
                is_load |= (word & 0x3b000000) == 0x18000000; /* of a literal */
        }

        for (unsigned i = 0; !is_vector && i <= is_pair; i++) {
                unsigned operand = data_register(word, 10 * i);

                if (size == 3)
                        instruction_add(ret, is_load ? EFFECT_LOAD : EFFECT_STORE, operand, base,
                                        (mode == POST_INDEX ? 0 : offset) + 8 * i);
                else if (is_load)
                        ret->clobbered |= REGISTER_BIT(operand);
        }
        if (mode == POST_INDEX || mode == PRE_INDEX)
                instruction_add(ret, EFFECT_SET, base, base, offset);
}

static void decode_arithmetic(uint32_t word, uint64_t address, Instruction *ret) {
        unsigned destination = data_register(word, 0), destination_or_sp = field(word, 0, 5);

        if ((word & 0xbf800000) == 0x91000000) { /* add, sub of a constant */
                int64_t number = field(word, 10, 12) << (12 * field(word, 22, 1));

                instruction_add(ret, EFFECT_SET, destination_or_sp, field(word, 5, 5),
                                field(word, 30, 1) ? -number : number);
        } else if ((word & 0xbfe00000) == 0x8b200000) /* add, sub of an extended register */
                ret->clobbered = REGISTER_BIT(destination_or_sp);
        else if ((word & 0xff800000) == 0x92000000 && destination_or_sp == SP) /* and */
                instruction_add(ret, EFFECT_ALIGN, SP, field(word, 5, 5), 0);
        else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
                instruction_add(ret, EFFECT_SET, destination, data_register(word, 16), 0);
        else if ((word & 0x7fe00000) == 0x52800000) /* movz */
                instruction_add(ret, EFFECT_SET, destination, REGISTER_ZERO, field(word, 5, 16));
        else if ((word & 0x9f000000) == 0x90000000) /* adrp */
                instruction_add(ret, EFFECT_SET, destination, REGISTER_ZERO,
                                (int64_t) ((address & ~UINT64_C(0xfff)) +
                                           (4 * signed_field(word, 5, 19) + field(word, 29, 2)) * 4096));
        else
                ret->clobbered = REGISTER_BIT(destination);
}

bool arch_decode(const Text *text, uint64_t address, Instruction *ret) {
        uint32_t word;

        const uint8_t *bytes = text_bytes(text, address, sizeof(word));
        if (!bytes || address % sizeof(word) != 0)
                return false;
        memcpy(&word, bytes, sizeof(word));

        *ret = (Instruction){ .size = sizeof(word) };
        if ((word & 0x1c000000) == 0x14000000)
                decode_flow(word, address, ret);
        else if ((word & 0x0a000000) == 0x08000000)
                decode_memory(word, ret);
        else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
                decode_arithmetic(word, address, ret);
        else if ((word & 0xff20f81f) == 0x0420501f) /* addvl sp: by the length of a vector */
                ret->clobbered = REGISTER_BIT(SP);
        else if (word >> 16 == 0) /* udf */
                ret->flow = FLOW_TRAP;
        return true;
}

bool arch_opens_frame(const Text *text, uint64_t address) {
        uint32_t word = 0;

        const uint8_t *bytes = text_bytes(text, address, sizeof(word));
        if (bytes)
                memcpy(&word, bytes, sizeof(word));
        return (word & 0xffe07fff) == 0xa9a07bfd; /* stp x29, x30, [sp, #-size]! */
}
