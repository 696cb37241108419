/* Unwind rules for Go code, from how deep its frames are and from what the runtime's assembly does. */
#pragma once

#include "daemon/worker/runtimes/pclntab.h"

typedef struct GoMachine GoMachine;

/* NULL if its frames are not known, or if this CPU does not run it. */
const GoMachine *go_machine_of_elf(uint16_t elf_machine);

/* Sets the answer's rule, and narrows its span. depth is the function's at the address. */
void go_rule_look_up(const GoMachine *machine,
                     const Pclntab *table,
                     const GoFunction *function,
                     const GoRun *depth,
                     uint64_t address,
                     Answer *answer);
