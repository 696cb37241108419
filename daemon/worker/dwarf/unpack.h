/* libdw would unpack every compressed section on its heap, and knows only zlib. This gives it a plain ELF
 * image with just the sections that inlined calls and lines need, in memory that the kernel can page out. */
#pragma once

#include <elfutils/libdw.h>

#include "common/macro.h"

typedef struct DebugInfo {
        Dwarf *dwarf;
        Elf *elf;
        void *image; /* NULL if the file needed no unpacking */
        size_t image_size;
} DebugInfo;

/* Takes the file, also on failure. scratch_fd may be invalid. */
int debug_info_open(DebugInfo *ret, Elf *elf, int scratch_fd);
void debug_info_clear(DebugInfo *info);

/* Frees what libdw has parsed. dwarf is a new handle afterwards. */
void debug_info_restart(DebugInfo *info);
