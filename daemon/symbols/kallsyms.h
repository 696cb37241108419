/* The kernel's text symbols, read once into a compact table. Reading can block. */
#pragma once

#include "common/error.h"

typedef struct KernelSymbol {
        uint64_t address;
        uint32_t size;
        uint32_t name; /* in texts; the module's name follows it, and is empty for the kernel itself */
} KernelSymbol;

typedef struct Kallsyms {
        GArray *symbols; /* of KernelSymbol, by address */
        GString *texts;
        /* By address, and apart because the file gives no sizes and unnamed code lies between them. */
        GHashTable *bpf_names;
        uint64_t text_start, text_end; /* of the kernel itself, which never changes */
        uint64_t init_start, init_end; /* of its boot code, which stays on the first CPU's idle stack */
} Kallsyms;

/* Parses the format of /proc/kallsyms. Fails with -EPERM if the addresses are hidden. */
int kallsyms_read(FILE *file, Kallsyms **ret);
void kallsyms_free(Kallsyms *kallsyms);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kallsyms, kallsyms_free)

const KernelSymbol *kernel_symbols_search(const GArray *symbols, uint64_t address);
