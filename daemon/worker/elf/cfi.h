/* Unwind rules and function starts, out of .eh_frame. All places here are the file's virtual addresses. */
#pragma once

#include <gelf.h>

#include "daemon/worker/source.h"

typedef struct Cfi Cfi;

/* NULL if the file has none. */
Cfi *cfi_new(Elf *elf, const Abi *abi);
void cfi_free(Cfi *cfi);

/* Sets the answer's rule and function, and narrows its span. Returns false, and leaves it alone, where no
 * entry covers the address. */
bool cfi_look_up(Cfi *cfi, uint64_t address, Answer *answer);
