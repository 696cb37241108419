/* Unwind rules and function starts, out of call frame information. All places here are the file's virtual
 * addresses. */
#pragma once

#include <gelf.h>

#include "daemon/worker/source.h"

typedef struct Cfi Cfi;

/* NULL if the file has none. It must outlive the Cfi. */
Cfi *cfi_new_eh_frame(Elf *elf, const Abi *abi);
Cfi *cfi_new_debug_frame(Elf *elf, const Abi *abi);

/* Both take NULL too. */
void cfi_free(Cfi *cfi);
/* Sets the answer's rule and function, narrows it to where they hold, and gives the function's end. Where no
 * entry covers the address, it returns false and narrows the answer to that gap. */
bool cfi_look_up(Cfi *cfi, uint64_t address, Answer *answer, uint64_t *ret_end);
