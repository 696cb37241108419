/* What the rest of perfd needs to know about the CPU. Each folder beside this file supplies it. */
#pragma once

#include "common/macro.h"

/* ARCH_REGISTER_COUNT, the size of a register file by DWARF number, and ARCH_PERF_REGISTERS, the mask for
 * sample_regs_user. */
#include "arch-registers.h"

/* One of the kinds of user code that the CPU runs. Registers are given by DWARF number. */
typedef struct Abi {
        uint16_t elf_machine;
        uint8_t word_size;
        uint8_t pc, sp, fp;
        uint8_t link;       /* where a call leaves its return address; pc if it pushes it */
        uint8_t result;     /* of a system call */
        uint64_t preserved; /* the mask of those that a function must give back as it found them */
        /* A function that saves fp beside its return address also points fp at the pair. */
        bool frame_record_implied;
} Abi;

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

typedef struct Registers {
        const Abi *abi; /* NULL for a task that has no user side */
        uint64_t values[ARCH_REGISTER_COUNT];
} Registers;

/* From PERF_SAMPLE_REGS_USER. */
void arch_registers_decode(uint64_t perf_abi, const uint64_t *perf_registers, Registers *ret);

/* NULL if this CPU does not run such files. */
const Abi *arch_abi_of_elf(uint16_t machine, unsigned word_size);

/* A saved return address, less the bits that are not part of the address. */
uint64_t arch_return_address(uint64_t saved);
