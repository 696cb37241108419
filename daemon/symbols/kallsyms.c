#include <stdlib.h>
#include <string.h>

#include "daemon/symbols/kallsyms.h"

#define MODULE_PAGE_SIZE 4096

void kallsyms_free(Kallsyms *kallsyms) {
        g_array_unref(kallsyms->symbols);
        g_string_free(kallsyms->texts, true);
        g_hash_table_unref(kallsyms->bpf_names);
        g_free(kallsyms);
}

const KernelSymbol *kernel_symbols_search(const GArray *symbols, uint64_t address) {
        const KernelSymbol *items = (const KernelSymbol *) symbols->data;
        size_t n = PARTITION_POINT(i, symbols->len, items[i].address <= address);

        return n > 0 && address - items[n - 1].address < items[n - 1].size ? &items[n - 1] : NULL;
}

/* ffffffffc0123000 t ext4_iget	[ext4] */
static void add_line(Kallsyms *kallsyms, char *line) {
        char *type;
        KernelSymbol symbol = { .address = strtoull(line, &type, 16), .name = kallsyms->texts->len };

        if (strnlen(type, 4) < 4)
                return;

        char *name = type + 3, *module = name + strcspn(name, "\t\n");
        bool in_module = *module == '\t';
        *module = '\0';
        module += in_module;
        module[strcspn(module, "\n")] = '\0';

        if (g_str_equal(name, "_stext"))
                kallsyms->text_start = symbol.address;
        else if (g_str_equal(name, "_etext"))
                kallsyms->text_end = symbol.address;
        else if (g_str_equal(name, "_sinittext"))
                kallsyms->init_start = symbol.address;
        else if (g_str_equal(name, "_einittext"))
                kallsyms->init_end = symbol.address;

        /* __pfx_ and __cfi_ mark the padding before each function, and $x marks code on Arm. */
        if (!strchr("tTwW", type[1]) || name[0] == '$' || g_str_has_prefix(name, "__pfx_") ||
            g_str_has_prefix(name, "__cfi_"))
                return;
        if (g_str_equal(module, "[bpf]")) {
                g_hash_table_insert(kallsyms->bpf_names, GSIZE_TO_POINTER(symbol.address), g_strdup(name));
                return;
        }

        g_string_append_len(kallsyms->texts, name, (gssize) strlen(name) + 1);
        g_string_append_len(kallsyms->texts, module, (gssize) strlen(module) + 1);
        g_array_append_val(kallsyms->symbols, symbol);
}

static int symbol_compare(const void *a, const void *b) {
        return CMP(((const KernelSymbol *) a)->address, ((const KernelSymbol *) b)->address);
}

static const char *module_of(const Kallsyms *kallsyms, const KernelSymbol *symbol) {
        return strchr(kallsyms->texts->str + symbol->name, '\0') + 1;
}

/* The linker marks the ends of sections with names like _stext and __sched_text_start. */
static size_t alias_rank(const char *name) {
        bool is_mark = name[0] == '_' && (strstr(name, "text") || g_str_has_suffix(name, "_start") ||
                                          g_str_has_suffix(name, "_end"));

        return is_mark ? SIZE_MAX : strspn(name, "_");
}

/* A function reaches to the next symbol. Nothing tells where a module's last one ends, so it keeps only the
 * rest of its page, beyond which another's code may lie. */
static uint32_t symbol_size(const Kallsyms *kallsyms, const KernelSymbol *symbol, const KernelSymbol *next) {
        const char *module = module_of(kallsyms, symbol);
        uint64_t distance = next ? next->address - symbol->address : UINT64_MAX;

        if (!*module)
                return symbol->address >= kallsyms->text_start && symbol->address < kallsyms->text_end ?
                               MIN(distance, kallsyms->text_end - symbol->address) :
                               0;
        if (next && distance <= MIB && g_str_equal(module, module_of(kallsyms, next)) &&
            !g_str_has_prefix(module, "[__builtin"))
                return distance;
        return MIN(distance, MODULE_PAGE_SIZE - symbol->address % MODULE_PAGE_SIZE);
}

static void settle(Kallsyms *kallsyms) {
        KernelSymbol *symbols = (KernelSymbol *) kallsyms->symbols->data;
        const char *texts = kallsyms->texts->str;
        size_t n = 0;

        g_array_sort(kallsyms->symbols, symbol_compare);
        FOREACH_ARRAY (symbol, symbols, kallsyms->symbols->len)
                if (n == 0 || symbols[n - 1].address != symbol->address)
                        symbols[n++] = *symbol;
                else if (alias_rank(texts + symbol->name) <= alias_rank(texts + symbols[n - 1].name))
                        symbols[n - 1] = *symbol;
        g_array_set_size(kallsyms->symbols, n);

        for (size_t i = 0; i < n; i++)
                symbols[i].size = symbol_size(kallsyms, &symbols[i], i + 1 < n ? &symbols[i + 1] : NULL);
}

int kallsyms_read(FILE *file, Kallsyms **ret) {
        g_autoptr(Kallsyms) kallsyms = g_new0(Kallsyms, 1);
        g_autofree char *line = NULL;
        size_t allocated = 0;

        kallsyms->symbols = g_array_new(false, false, sizeof(KernelSymbol));
        kallsyms->texts = g_string_new(NULL);
        kallsyms->bpf_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        while (getline(&line, &allocated, file) > 0)
                add_line(kallsyms, line);

        if (kallsyms->text_start == 0)
                return -EPERM;

        settle(kallsyms);
        *ret = g_steal_pointer(&kallsyms);
        return 0;
}
