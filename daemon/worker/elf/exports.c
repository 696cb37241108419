#include <string.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/exports.h"

static bool is_wanted(const char *name, const char *names) {
        for (size_t length; (length = strlen(names)) > 0; names += length + 1)
                if (name[0] == names[0] &&
                    strncmp(name, names, names[length - 1] == '*' ? length - 1 : length + 1) == 0)
                        return true;
        return false;
}

static uint64_t value_of(Elf *elf, const GElf_Sym *symbol) {
        size_t size = MIN(symbol->st_size, sizeof(uint64_t)), file_size;
        const char *file = elf_rawfile(elf, &file_size);
        uint64_t value = 0;
        GElf_Shdr header;

        if (!file || !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) ||
            header.sh_type == SHT_NOBITS)
                return 0;

        uint64_t offset = header.sh_offset + symbol->st_value - header.sh_addr;
        if (offset <= file_size && size <= file_size - offset)
                memcpy(&value, file + offset, size);
        return value;
}

static void add_table(Elf *elf, uint32_t type, const char *names, GHashTable *seen, GByteArray *reply) {
        GElf_Shdr header;
        GElf_Sym symbol;
        Elf_Data *table = elf_getdata(elf_section_by_type(elf, type, &header), NULL);

        for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
                char *name = symbol.st_shndx == SHN_UNDEF ? NULL :
                                                            elf_strptr(elf, header.sh_link, symbol.st_name);
                if (!name || !is_wanted(name, names) || !g_hash_table_add(seen, name))
                        continue;

                WireExport wire = { symbol.st_value, symbol.st_size, value_of(elf, &symbol) };
                size_t size = strlen(name) + 1;

                /* With some left out, a module would take them to be absent. */
                if (reply->len + sizeof(wire) + size > WORKER_REPLY_MAX) {
                        g_byte_array_set_size(reply, sizeof(ReplyHeader));
                        return;
                }
                g_byte_array_append(reply, (const uint8_t *) &wire, sizeof(wire));
                g_byte_array_append(reply, (const uint8_t *) name, size);
        }
}

void exports_answer(int fd, const char *names, GByteArray *reply) {
        g_autoptr(Elf) elf = NULL;
        ExportsReply about = {};
        GElf_Shdr dynamic;
        GElf_Ehdr header;

        /* No runtime is followed in 32-bit processes. */
        if (elf_map(fd, &elf) >= 0 && gelf_getehdr(elf, &header) &&
            arch_abi_of_elf(header.e_machine, sizeof(uint64_t)) && gelf_getclass(elf) == ELFCLASS64) {
                g_autoptr(GArray) segments = elf_code_segments(elf);

                for (unsigned i = 0; i < MIN(segments->len, EXPORTS_SEGMENTS_MAX); i++)
                        about.segments[i] = g_array_index(segments, Segment, i);
                about.dynamic = elf_section_by_type(elf, SHT_DYNAMIC, &dynamic) ? dynamic.sh_addr : 0;
        }
        g_byte_array_append(g_byte_array_set_size(reply, 0), (const uint8_t *) &about, sizeof(about));
        if (about.segments[0].size == 0)
                return;

        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        add_table(elf, SHT_DYNSYM, names, seen, reply);
        if (reply->len >= sizeof(about))
                add_table(elf, SHT_SYMTAB, names, seen, reply);
}
