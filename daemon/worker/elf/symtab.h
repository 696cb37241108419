/* Function names by virtual address, out of symbol tables. */
#pragma once

#include <gelf.h>

#include "daemon/worker/elf/trace.h"
#include "daemon/worker/find.h"

typedef struct Symtab Symtab;

Symtab *symtab_new(void);
void symtab_free(Symtab *symtab);

/* Adds the file's table of that type, SHT_SYMTAB or SHT_DYNSYM. The file must outlive the Symtab. Returns
 * whether it has one. */
bool symtab_add(Symtab *symtab, Elf *elf, uint32_t type);

/* The raw name of the symbol that covers the address, or NULL; either way the answer is narrowed to where
 * the same holds. A symbol with no size covers its own address, and the function that unwind rules say
 * starts there. */
const char *symtab_look_up(Symtab *symtab, uint64_t address, Answer *answer);

/* To the function that holds the address, or else to the room between two. */
void symtab_narrow_stretch(Symtab *symtab, uint64_t address, Stretch *stretch);

void symtab_offer_functions(const Symtab *symtab, const GArray *segments, FunctionSearch *search);

/* As people write it: C++ and Rust demangled, with no parameters, hash or symbol version. */
char *symbol_display_name(const char *raw);
