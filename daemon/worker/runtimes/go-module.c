#include "daemon/worker/runtimes/go-module.h"
#include "daemon/worker/elf-file.h"
#include "daemon/worker/runtimes/pclntab.h"

#define WORD sizeof(uint64_t)
#define SEGMENTS_MAX 32

/* Each try reads all relocations, so a file must not be able to ask for many. */
#define TRIES_MAX 16

typedef struct Search {
        GoModule module;
        View relocations;
        uint64_t pclntab_address;
        unsigned n_tries;
} Search;

static View segment_bytes(const GoModule *module, const GElf_Phdr *segment) {
        return view_slice(module->file, segment->p_offset, segment->p_filesz);
}

View go_module_at(const GoModule *module, uint64_t address) {
        FOREACH_ARRAY (segment, (const GElf_Phdr *) module->segments->data, module->segments->len)
                if (address - segment->p_vaddr < segment->p_filesz)
                        return view_from(segment_bytes(module, segment), address - segment->p_vaddr);
        return (View){};
}

void go_module_clear(GoModule *module) {
        g_clear_pointer(&module->segments, g_array_unref);
}

static bool relocation_at(const Search *search, size_t index, Elf64_Rela *ret) {
        if (index >= search->relocations.size / sizeof(*ret))
                return false;
        memcpy(ret, search->relocations.data + index * sizeof(*ret), sizeof(*ret));
        return true;
}

/* The moduledata opens with pointers to the pclntab and to the names inside it. In a position-independent
 * file, lld leaves pointers blank and has their values only in the relocations. */
static bool try_module(Search *search, uint64_t address) {
        GoModule *module = &search->module;
        View bytes = go_module_at(module, address);
        Elf64_Rela relocation;

        search->n_tries++;
        for (size_t i = 0; i < GO_MODULE_WORDS; i++)
                module->words[i] = view_u64(bytes, i * WORD);
        for (size_t i = 0; relocation_at(search, i, &relocation); i++)
                if (relocation.r_offset - address < sizeof(module->words) &&
                    ELF64_R_SYM(relocation.r_info) == 0)
                        module->words[(relocation.r_offset - address) / WORD] = relocation.r_addend;

        return module->words[1] == search->pclntab_address + pclntab_names_offset(module->pclntab);
}

static bool search_module(Search *search) {
        const GoModule *module = &search->module;
        Elf64_Rela relocation;

        for (size_t i = 0; search->n_tries < TRIES_MAX && relocation_at(search, i, &relocation); i++)
                if ((uint64_t) relocation.r_addend == search->pclntab_address &&
                    try_module(search, relocation.r_offset))
                        return true;

        /* It is among the variables, which come last. */
        for (unsigned i = module->segments->len; i-- > 0;) {
                const GElf_Phdr *segment = &g_array_index(module->segments, GElf_Phdr, i);
                View bytes = segment->p_flags & PF_W ? segment_bytes(module, segment) : (View){};

                for (size_t at = -segment->p_vaddr % WORD; at < bytes.size && search->n_tries < TRIES_MAX;
                     at += WORD)
                        if (view_u64(bytes, at) == search->pclntab_address &&
                            try_module(search, segment->p_vaddr + at))
                                return true;
        }
        return false;
}

static bool search_section(Search *search, const GElf_Shdr *section) {
        View bytes = go_module_at(&search->module, section->sh_addr);

        for (size_t at = 0; at < MIN(section->sh_size, bytes.size) && search->n_tries < TRIES_MAX;
             at += WORD) {
                search->module.pclntab = view_from(bytes, at);
                search->pclntab_address = section->sh_addr + at;
                if (pclntab_names_offset(search->module.pclntab) == 0)
                        continue;
                if (search_module(search))
                        return true;
                search->n_tries++;
        }
        return false;
}

/* An external linker merges the pclntab of a position-independent file into a larger section. */
static bool find_section(Elf *elf, GElf_Shdr *ret) {
        return elf_section_by_name(elf, ".gopclntab", ret) ||
               elf_section_by_name(elf, ".data.rel.ro.gopclntab", ret) ||
               (elf_section_by_name(elf, ".go.buildinfo", ret) &&
                elf_section_by_name(elf, ".data.rel.ro", ret));
}

int go_module_find(Elf *elf, GoModule *ret) {
        Search search = {};
        GoModule *module = &search.module;
        GElf_Shdr section, relocations;
        GElf_Phdr segment;

        if (gelf_getclass(elf) != ELFCLASS64 || !find_section(elf, &section))
                return -ENOENT;

        module->file.data = (const uint8_t *) elf_rawfile(elf, &module->file.size);
        module->segments = g_array_new(false, false, sizeof(GElf_Phdr));
        for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++)
                if (segment.p_type == PT_LOAD)
                        g_array_append_val(module->segments, segment);

        if (elf_section_by_name(elf, ".rela.dyn", &relocations) ||
            elf_section_by_name(elf, ".rela", &relocations))
                search.relocations = view_slice(module->file, relocations.sh_offset, relocations.sh_size);

        if (!search_section(&search, &section)) {
                go_module_clear(module);
                return -ENOENT;
        }
        *ret = *module;
        return 0;
}
