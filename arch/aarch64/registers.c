#include <elf.h>
#include <linux/perf_event.h>
#include <string.h>

#include "arch/arch.h"

/* Linux maps nothing higher unless a program asks it to. Pointer authentication signs in the bits above. */
#define ADDRESS_BITS 48

static const Abi abi_64 = {
        .elf_machine = EM_AARCH64,
        .word_size = 8,
        .pc = 32,
        .sp = 31,
        .fp = 29,
        .link = 30,
        .result = 0,
        .preserved = 0x3ff80000, /* x19 to x29 */
        .frame_record_implied = true,
};

void arch_registers_decode(uint64_t perf_abi, const uint64_t *perf_registers, Registers *ret) {
        ret->abi = &abi_64;
        memcpy(ret->values, perf_registers, sizeof(ret->values));

        /* 32-bit Arm has unwind tables of another kind, so its stacks end at the sampled place. */
        if (perf_abi == PERF_SAMPLE_REGS_ABI_32)
                ret->values[abi_64.fp] = 0;
}

const Abi *arch_abi_of_elf(uint16_t machine, unsigned word_size) {
        return machine == abi_64.elf_machine && word_size == abi_64.word_size ? &abi_64 : NULL;
}

uint64_t arch_return_address(uint64_t saved) {
        return saved & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}
