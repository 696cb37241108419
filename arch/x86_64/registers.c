#include <elf.h>
#include <linux/perf_event.h>

#include "arch/arch.h"

static const Abi abi_64 = {
        .elf_machine = EM_X86_64,
        .word_size = 8,
        .pc = 16,
        .sp = 7,
        .fp = 6,
        .link = 16,
        .result = 0,
        .preserved = 0xf048, /* rbx, rbp, r12 to r15 */
};
static const Abi abi_32 = {
        .elf_machine = EM_386,
        .word_size = 4,
        .pc = 8,
        .sp = 4,
        .fp = 5,
        .link = 8,
        .result = 0,
        .preserved = 0xe8, /* ebx, ebp, esi, edi */
};

/* The DWARF number of each register in perf's order: ax, bx, cx, dx, si, di, bp, sp, ip, r8 to r15. */
static const uint8_t dwarf_64[] = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15 };
static const uint8_t dwarf_32[] = { 0, 3, 1, 2, 6, 7, 5, 4, 8 };

void arch_registers_decode(uint64_t perf_abi, const uint64_t *perf_registers, Registers *ret) {
        if (perf_abi == PERF_SAMPLE_REGS_ABI_32) {
                *ret = (Registers){ .abi = &abi_32 };
                for (size_t i = 0; i < G_N_ELEMENTS(dwarf_32); i++)
                        ret->values[dwarf_32[i]] = (uint32_t) perf_registers[i];
                return;
        }

        ret->abi = &abi_64;
        for (size_t i = 0; i < G_N_ELEMENTS(dwarf_64); i++)
                ret->values[dwarf_64[i]] = perf_registers[i];
}

const Abi *arch_abi_of_elf(uint16_t machine, unsigned word_size) {
        const Abi *abi = word_size == 8 ? &abi_64 : &abi_32;

        return abi->elf_machine == machine ? abi : NULL;
}

uint64_t arch_return_address(uint64_t saved) {
        return saved;
}
