#include <libiberty/demangle.h>
#include <string.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/symtab.h"

/* How many symbols may lie inside another before the outer one is missed. */
#define NESTING_MAX 16

#define VERSION_HIDDEN 0x8000

typedef struct Symbol {
        uint64_t address;
        const char *name;
        uint32_t size;
        bool is_local, is_label, is_indirect, is_old_version;
} Symbol;

struct Symtab {
        GArray *symbols;
        bool sorted;
};

Symtab *symtab_new(void) {
        Symtab *symtab = g_new0(Symtab, 1);

        symtab->symbols = g_array_new(false, false, sizeof(Symbol));
        return symtab;
}

void symtab_free(Symtab *symtab) {
        g_array_unref(symtab->symbols);
        g_free(symtab);
}

static bool is_code(const GElf_Sym *symbol, const char *name) {
        unsigned type = GELF_ST_TYPE(symbol->st_info);

        if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || symbol->st_size > UINT32_MAX)
                return false;
        /* Assembly often leaves the type out. $x and $d only mark code and data on Arm. */
        return type == STT_FUNC || type == STT_GNU_IFUNC ||
               (type == STT_NOTYPE && name[0] && name[0] != '$' && name[0] != '.');
}

/* The dynamic table keeps versions apart. The full one writes them NAME@OLD and NAME@@DEFAULT. */
static bool is_old_version(Elf_Data *versions, int index, const char *name) {
        const char *mark = strchr(name, '@');
        GElf_Versym version;

        return mark ? mark[1] != '@' :
                      gelf_getversym(versions, index, &version) && (version & VERSION_HIDDEN);
}

bool symtab_add(Symtab *symtab, Elf *elf, uint32_t type) {
        GElf_Shdr header;
        GElf_Sym symbol;

        Elf_Data *table = elf_getdata(elf_section_by_type(elf, type, &header), NULL);
        const Elf_Data *names = table ? elf_getdata(elf_getscn(elf, header.sh_link), NULL) : NULL;
        if (!names || !names->d_buf || names->d_size == 0 ||
            ((const char *) names->d_buf)[names->d_size - 1] != '\0')
                return false;

        Elf_Data *versions = type == SHT_DYNSYM ?
                                     elf_getdata(elf_section_by_type(elf, SHT_GNU_versym, &header), NULL) :
                                     NULL;
        for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
                const char *name = (const char *) names->d_buf + MIN(symbol.st_name, names->d_size - 1);

                if (is_code(&symbol, name)) {
                        Symbol added = { symbol.st_value,
                                         name,
                                         symbol.st_size,
                                         GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
                                         GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE,
                                         GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
                                         is_old_version(versions, i, name) };

                        g_array_append_val(symtab->symbols, added);
                }
        }
        symtab->sorted = false;
        return true;
}

static int symbol_compare(const void *a, const void *b) {
        return CMP(((const Symbol *) a)->address, ((const Symbol *) b)->address);
}

/* Of the aliases of one function, the one that its callers would write: malloc, not __libc_malloc. */
static bool is_better_alias(const Symbol *a, const Symbol *b) {
        return (CMP(a->size == 0, b->size == 0)                           ?:
                        CMP(a->is_local, b->is_local)                     ?:
                        CMP(strspn(a->name, "_"), strspn(b->name, "_"))   ?:
                        CMP(strcspn(a->name, "@"), strcspn(b->name, "@")) ?:
                                                                            strcmp(a->name, b->name)) < 0;
}

static size_t count_up_to(Symtab *symtab, uint64_t address) {
        if (!symtab->sorted)
                g_array_sort(symtab->symbols, symbol_compare);
        symtab->sorted = true;

        return PARTITION_POINT(i, symtab->symbols->len,
                               g_array_index(symtab->symbols, Symbol, i).address <= address);
}

void symtab_narrow_stretch(Symtab *symtab, uint64_t address, Stretch *stretch) {
        size_t n = count_up_to(symtab, address);
        const Symbol *symbols = (const Symbol *) symtab->symbols->data;
        uint64_t start = stretch->start;

        for (size_t i = n; i-- > 0 && n - i <= NESTING_MAX;) {
                const Symbol *symbol = &symbols[i];
                uint64_t end = symbol->address + symbol->size;

                if (end > address) {
                        /* A cold part is jumped to, with its function's frame in place. */
                        stretch->is_function = symbol->address >= stretch->start && !symbol->is_label &&
                                               !strstr(symbol->name, ".cold");
                        stretch->start = MAX(stretch->start, symbol->address);
                        stretch->end = MIN(stretch->end, end);
                        return;
                }
                if (symbol->size > 0 || !symbol->is_label)
                        start = MAX(start, end);
        }

        stretch->start = start;
        for (size_t i = n; i < symtab->symbols->len && symbols[i].address < stretch->end; i++)
                if (symbols[i].size > 0 || !symbols[i].is_label)
                        stretch->end = symbols[i].address;
}

const char *symtab_look_up(Symtab *symtab, uint64_t address, Answer *answer) {
        size_t n = count_up_to(symtab, address);
        const Symbol *symbols = (const Symbol *) symtab->symbols->data, *best = NULL;
        uint64_t function = answer->span.function;

        if (n < symtab->symbols->len)
                answer_narrow(answer, 0, symbols[n].address);

        for (size_t i = n; i-- > 0 && (best ? symbols[i].address == best->address : n - i <= NESTING_MAX);) {
                const Symbol *symbol = &symbols[i];
                uint64_t end = symbol->size == 0 && symbol->address == function ?
                                       UINT64_MAX :
                                       symbol->address + symbol->size;

                if (end <= address) {
                        answer_narrow(answer, end, UINT64_MAX);
                        continue;
                }
                answer_narrow(answer, symbol->address, end);
                if (!best || is_better_alias(symbol, best))
                        best = symbol;
        }

        if (!best || !best->name[0])
                return NULL;
        answer->span.function = best->address;
        return best->name;
}

void symtab_offer_functions(const Symtab *symtab, const GArray *segments, FunctionSearch *search) {
        /* A label may mark data, or the middle of a function. */
        FOREACH_ARRAY (symbol, (const Symbol *) symtab->symbols->data, symtab->symbols->len)
                if (!symbol->is_label)
                        function_search_offer(search, segments,
                                              (Function){ symbol->name, symbol->address, symbol->is_indirect,
                                                          symbol->is_old_version });
}

char *symbol_display_name(const char *raw) {
        g_autofree char *unversioned = g_strndup(raw, strcspn(raw + 1, "@") + 1);

        return cplus_demangle(unversioned, DMGL_AUTO) ?: g_steal_pointer(&unversioned);
}
