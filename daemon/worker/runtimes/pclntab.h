/* The tables from which the Go runtime makes its own stack traces. Stripping leaves them in place. All
 * places here are the file's virtual addresses. */
#pragma once

#include "daemon/worker/find.h"
#include "daemon/worker/runtimes/go-module.h"

typedef struct PclntabLayout PclntabLayout;

typedef struct Pclntab {
        const GoModule *module;
        const PclntabLayout *layout;
        View names, units, files, runs, functions;
        size_t n_functions;
        unsigned instruction_size;
        uint64_t text, data_base;
} Pclntab;

typedef struct GoFunction {
        uint64_t start, end; /* with the padding after it */
        View fields;
} GoFunction;

/* A stretch of a function over which one of its tables has one value. */
typedef struct GoRun {
        uint64_t start, end;
        int32_t value;
} GoRun;

/* 0 unless the bytes open with the header of Go 1.16 or later. */
uint64_t pclntab_names_offset(View header);

/* The module must outlive the table. */
int pclntab_init(Pclntab *table, const GoModule *module);

uint64_t pclntab_code_size(const Pclntab *table);

/* Either way, the answer is narrowed to where the same holds. */
bool pclntab_find(const Pclntab *table, uint64_t address, Answer *answer, GoFunction *ret);

void pclntab_offer_functions(const Pclntab *table, const GArray *segments, FunctionSearch *search);

/* These compare the function's name and the file of its first instruction. */
bool go_function_is(const Pclntab *table, const GoFunction *function, const char *name);
bool go_function_is_generated(const Pclntab *table, const GoFunction *function);

/* Whether it is assembly that gives sp values which its table does not know. Go 1.16 does not say. */
bool go_function_writes_sp(const Pclntab *table, const GoFunction *function);

/* How far sp is below its value on entry. Returns false in padding and in C code. */
bool go_function_depth(const Pclntab *table, const GoFunction *function, uint64_t address, GoRun *ret);

/* Adds the function and the calls that are inlined at the address, and narrows the answer. */
void go_function_add_frames(const Pclntab *table,
                            const GoFunction *function,
                            uint64_t address,
                            Answer *answer);
