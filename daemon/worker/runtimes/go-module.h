/* Finds the Go runtime's description of a binary, its moduledata, with no help from a symbol table. */
#pragma once

#include <gelf.h>

#include "daemon/worker/runtimes/view.h"

#define GO_MODULE_WORDS 48

typedef struct GoModule {
        View file;
        GArray *segments; /* of GElf_Phdr, the loaded ones */
        View pclntab;     /* up to the end of its segment */
        uint64_t words[GO_MODULE_WORDS];
} GoModule;

/* The file must outlive the module. Returns -ENOENT if it holds no 64-bit Go code of a known version. */
int go_module_find(Elf *elf, GoModule *ret);
void go_module_clear(GoModule *module);

/* From a virtual address to the end of its segment. */
View go_module_at(const GoModule *module, uint64_t address);
