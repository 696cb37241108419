#include <string.h>

#include "arch/code.h"
#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/plt.h"

#define SECTIONS_MAX 4
#define LAZY_STUB_SIZE 16

typedef struct PltSection {
        Text text;
        GArray *stubs; /* NULL until one is asked for */
} PltSection;

struct Plt {
        Elf *elf;
        PltSection sections[SECTIONS_MAX];
        size_t n_sections;
};

Plt *plt_new(Elf *elf, const Abi *abi) {
        static const char *const names[SECTIONS_MAX] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
        Plt *plt = g_new0(Plt, 1);
        GElf_Shdr header;

        plt->elf = elf;
        FOREACH_ARRAY (name, names, SECTIONS_MAX) {
                const Elf_Data *data = elf_rawdata(elf_section_by_name(elf, *name, &header), NULL);

                if (data && data->d_buf)
                        plt->sections[plt->n_sections++].text =
                                (Text){ abi, data->d_buf, header.sh_addr, data->d_size };
        }
        return plt;
}

void plt_free(Plt *plt) {
        FOREACH_ARRAY (section, plt->sections, plt->n_sections)
                g_clear_pointer(&section->stubs, g_array_unref);
        g_free(plt);
}

/* Position-independent 32-bit code has this in a register when it calls a stub. */
static uint64_t got_address(Elf *elf) {
        GElf_Shdr header;

        return elf_section_by_name(elf, ".got.plt", &header) || elf_section_by_name(elf, ".got", &header) ?
                       header.sh_addr :
                       0;
}

/* Reads up to a jump, and the padding after it. The last word that is loaded is where it goes. */
static PltStub read_stub(const Text *text, uint64_t address, uint64_t got) {
        uint64_t values[REGISTER_UNKNOWN + 1];
        PltStub stub = { address, address };
        Instruction instruction;
        bool jumped = false;

        for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
                values[i] = i < ARCH_REGISTER_COUNT ? got : 0;

        for (; arch_decode(text, stub.end, &instruction); stub.end += instruction.size) {
                if (jumped && instruction.flow != FLOW_PADDING && instruction.flow != FLOW_TRAP)
                        return stub;
                FOREACH_ARRAY (effect, instruction.effects, jumped ? 0 : instruction.n_effects)
                        if (effect->kind == EFFECT_LOAD)
                                stub.slot = values[effect->base] + effect->offset;
                        else if (effect->kind == EFFECT_SET && effect->operand < ARCH_REGISTER_COUNT)
                                values[effect->operand] = values[effect->base] + effect->offset;
                jumped |= instruction.flow == FLOW_JUMP;
        }
        stub.end = text->address + text->size;
        return stub;
}

static uint64_t word_at(Elf *elf, uint64_t address, size_t word_size) {
        GElf_Shdr header;
        uint64_t word = 0;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
                    address - header.sh_addr < header.sh_size) {
                        const Elf_Data *data = elf_rawdata(section, NULL);

                        if (data && data->d_buf && address - header.sh_addr + word_size <= data->d_size)
                                memcpy(&word, (const char *) data->d_buf + (address - header.sh_addr),
                                       word_size);
                        break;
                }
        return word;
}

/* Returns whether any was for a stub. */
static bool
apply_relocations(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, GHashTable *stub_of_slot) {
        Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
        Elf_Data *data = elf_getdata(section, NULL);
        bool has_addend = header->sh_type == SHT_RELA, found = false;
        GElf_Shdr symbols_header;
        GElf_Rela entry;
        GElf_Rel plain;
        GElf_Sym symbol;

        for (int i = 0; has_addend ? !!gelf_getrela(data, i, &entry) : !!gelf_getrel(data, i, &plain); i++) {
                if (!has_addend)
                        entry = (GElf_Rela){ plain.r_offset, plain.r_info };

                PltStub *stub = g_hash_table_lookup(stub_of_slot, GSIZE_TO_POINTER(entry.r_offset));
                if (!stub)
                        continue;
                found = true;
                if (GELF_R_SYM(entry.r_info) == 0)
                        stub->resolver = has_addend ? (uint64_t) entry.r_addend :
                                                      word_at(elf, entry.r_offset,
                                                              gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT));
                else if (gelf_getshdr(symbols, &symbols_header) &&
                         gelf_getsym(elf_getdata(symbols, NULL), (int) GELF_R_SYM(entry.r_info), &symbol))
                        stub->callee = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
        }
        return found;
}

static GArray *read_stubs(Elf *elf, const Text *text) {
        GArray *stubs = g_array_new(false, false, sizeof(PltStub));
        g_autoptr(GHashTable) stub_of_slot = g_hash_table_new(NULL, NULL);
        uint64_t got = got_address(elf);
        GElf_Shdr header;

        for (uint64_t address = text->address; address - text->address < text->size;) {
                PltStub stub = read_stub(text, address, got);
                PltStub *last = stubs->len > 0 ? &g_array_index(stubs, PltStub, stubs->len - 1) : NULL;

                /* Until a lazy stub is bound, its jump leads to its own second half. */
                if (stub.slot == 0 && last && stub.end - last->start == LAZY_STUB_SIZE)
                        last->end = stub.end;
                else
                        g_array_append_val(stubs, stub);
                address = stub.end;
        }

        FOREACH_ARRAY (stub, (PltStub *) stubs->data, stubs->len)
                g_hash_table_insert(stub_of_slot, GSIZE_TO_POINTER(stub->slot), stub);
        /* The other relocations can number a million, so they are read only for stubs that are not in these.
         */
        static const char *const names[] = { ".rela.plt", ".rel.plt",  ".rela.iplt",
                                             ".rel.iplt", ".rela.dyn", ".rel.dyn" };
        FOREACH_ARRAY (name, names, G_N_ELEMENTS(names)) {
                Elf_Scn *section = elf_section_by_name(elf, *name, &header);

                if (section && apply_relocations(elf, section, &header, stub_of_slot))
                        break;
        }
        return stubs;
}

const PltStub *plt_find(Plt *plt, uint64_t address) {
        FOREACH_ARRAY (section, plt->sections, plt->n_sections) {
                if (!text_bytes(&section->text, address, 1))
                        continue;
                if (!section->stubs)
                        section->stubs = read_stubs(plt->elf, &section->text);

                const PltStub *stubs = (const PltStub *) section->stubs->data;
                size_t n = PARTITION_POINT(i, section->stubs->len, stubs[i].end <= address);
                return n < section->stubs->len ? &stubs[n] : NULL;
        }
        return NULL;
}
