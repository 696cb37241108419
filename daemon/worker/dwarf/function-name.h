/* Names a function of DWARF as its symbol would, had it one. */
#pragma once

#include <elfutils/libdw.h>

/* die is a function or an inlined call in the unit. For g_free(); NULL if it has no name. */
char *function_name(Dwarf_Die *unit, Dwarf_Die *die);
