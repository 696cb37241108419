/* Reads machine code, for the places that have no unwind rules. Only the worker links this. */
#pragma once

#include "arch/arch.h"

/* Operands that are not in the register file. */
enum {
        REGISTER_ZERO = ARCH_REGISTER_COUNT,
        REGISTER_UNKNOWN,
};

typedef enum Flow {
        FLOW_NEXT,
        FLOW_PADDING, /* does nothing, and may lie between functions */
        FLOW_SYSCALL,
        FLOW_CALL,
        FLOW_BRANCH, /* goes to the target, or on */
        FLOW_JUMP,
        FLOW_RETURN,
        FLOW_TRAP,
} Flow;

typedef enum EffectKind {
        EFFECT_SET,   /* operand = base + offset */
        EFFECT_LOAD,  /* operand = the word at base + offset */
        EFFECT_STORE, /* the word at base + offset = operand */
        EFFECT_ALIGN, /* operand = base, rounded down */
} EffectKind;

typedef struct Effect {
        uint8_t kind, operand, base;
        int64_t offset;
} Effect;

/* What an instruction does to the stack and to the flow of control. Calls and returns have no effects. */
typedef struct Instruction {
        uint8_t size, flow, n_effects;
        Effect effects[3];
        uint64_t clobbered; /* the mask of registers that are then changed in other ways */
        uint64_t target;    /* 0 if it is not constant */
} Instruction;

static inline void
instruction_add(Instruction *instruction, EffectKind kind, unsigned operand, unsigned base, int64_t offset) {
        instruction->effects[instruction->n_effects++] = (Effect) { kind, operand, base, offset };
}

/* Some bytes of a file, and their virtual address. */
typedef struct Text {
        const Abi *abi;
        const uint8_t *bytes;
        uint64_t address, size;
} Text;

/* NULL unless the text holds all of them. */
static inline const uint8_t *text_bytes(const Text *text, uint64_t address, size_t size) {
        uint64_t offset = address - text->address;

        return offset <= text->size && size <= text->size - offset ? text->bytes + offset : NULL;
}

/* Returns false if there is no instruction at the address. */
bool arch_decode(const Text *text, uint64_t address, Instruction *ret);

/* Whether the usual prologue of a function with a frame pointer is there. It is a quick look at a few bytes.
 */
bool arch_opens_frame(const Text *text, uint64_t address);

/* The code that a signal handler returns to, and where it finds the interrupted registers. */
typedef struct SignalTrampoline {
        uint16_t elf_machine;
        uint8_t size;
        const char *code;
        /* The part of it that this holds for. A handler's return address is looked up at -1, and a thread is
         * at the end during the system call. */
        int first, last;
        uint16_t offsets[ARCH_REGISTER_COUNT]; /* from sp; 0 for a register that is not saved */
        bool ends_stack;                       /* It is what a function from makecontext() returns to. */
} SignalTrampoline;

/* Ends with a size of 0. */
extern const SignalTrampoline arch_signal_trampolines[];
