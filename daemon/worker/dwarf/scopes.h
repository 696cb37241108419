/* Finds the function and the inlined calls that hold an address. dwarf_getscopes() walks a whole compilation
 * unit for each address, which takes milliseconds in C++; this indexes a unit's functions when it is first
 * met. */
#pragma once

#include <elfutils/libdw.h>

#include "common/macro.h"

#define SCOPES_MAX 128

typedef struct Scopes Scopes;

Scopes *scopes_new(Dwarf *dwarf);
void scopes_free(Scopes *scopes);

/* Roughly what libdw has parsed since the last call. */
size_t scopes_take_parsed_bytes(Scopes *scopes);

bool scopes_find_unit(Scopes *scopes, uint64_t address, Dwarf_Die *ret);

/* NULL where code that the linker discarded claims the address too, since libdw mixes their lines. */
Dwarf_Line *scopes_find_line(Scopes *scopes, Dwarf_Die *unit, uint64_t address);

/* The function first, then each call inlined into the one before. Returns how many. */
size_t scopes_find(Scopes *scopes, Dwarf_Die *unit, uint64_t address, Dwarf_Die ret[static SCOPES_MAX]);
