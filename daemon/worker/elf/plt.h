/* The stubs through which a file calls into others. Linkers give them no symbols, and often no rules. */
#pragma once

#include <gelf.h>

#include "arch/arch.h"

typedef struct Plt Plt;

typedef struct PltStub {
        uint64_t start, end;
        uint64_t slot;      /* in the GOT */
        const char *callee; /* raw */
        uint64_t resolver;  /* in place of the callee, where the file picks among functions of its own */
} PltStub;

/* The file must outlive the Plt. */
Plt *plt_new(Elf *elf, const Abi *abi);
void plt_free(Plt *plt);

/* NULL outside the stubs. */
const PltStub *plt_find(Plt *plt, uint64_t address);
