/* Runs the program of one entry of call frame information. libdw can too, but it keeps every entry that it
 * has read, and loses where a row starts after DW_CFA_restore_state. */
#pragma once

#include "daemon/worker/elf/cursor.h"
#include "daemon/worker/source.h"

typedef struct CfiProgram {
        Cursor common, own; /* the instructions of the CIE and of the FDE */
        uint64_t start, end;
        uint64_t code_factor, return_register;
        int64_t data_factor;
        bool is_signal;
} CfiProgram;

/* Sets the answer's rule, which is RULE_OPAQUE if it cannot be put into steps, and narrows it to the row. */
void cfi_program_run(const CfiProgram *program, const Abi *abi, uint64_t address, Answer *answer);
