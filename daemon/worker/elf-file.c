#include <elfutils/libdwelf.h>
#include <libdeflate.h>

#include "daemon/worker/elf-file.h"

int elf_map(int fd, Elf **ret) {
        g_autoptr(Elf) elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

        if (!elf || elf_kind(elf) != ELF_K_ELF)
                return -ENOEXEC;
        /* Reads the file whole where it could not be mapped. */
        if (elf_cntl(elf, ELF_C_FDREAD) < 0)
                return -EIO;

        *ret = g_steal_pointer(&elf);
        return 0;
}

Elf_Scn *elf_section_by_name(Elf *elf, const char *name, GElf_Shdr *ret_header) {
        size_t names;

        if (elf_getshdrstrndx(elf, &names) < 0)
                return NULL;
        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (gelf_getshdr(section, ret_header) && ret_header->sh_type != SHT_NOBITS &&
                    g_strcmp0(elf_strptr(elf, names, ret_header->sh_name), name) == 0)
                        return section;
        return NULL;
}

Elf_Scn *elf_section_by_type(Elf *elf, uint32_t type, GElf_Shdr *ret_header) {
        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (gelf_getshdr(section, ret_header) && ret_header->sh_type == type)
                        return section;
        return NULL;
}

void build_id_format(const uint8_t *bytes, ssize_t size, char ret[static BUILD_ID_HEX_SIZE]) {
        ret[0] = '\0';
        for (ssize_t i = 0; i < size && 2 * size < BUILD_ID_HEX_SIZE; i++)
                snprintf(ret + 2 * i, 3, "%02x", bytes[i]);
}

void elf_build_id(Elf *elf, char ret[static BUILD_ID_HEX_SIZE]) {
        const void *bytes = NULL;
        ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

        build_id_format(bytes, size, ret);
}

bool elf_has_dwarf(Elf *elf) {
        GElf_Shdr header;

        return elf_section_by_name(elf, ".debug_info", &header) ||
               elf_section_by_name(elf, ".zdebug_info", &header);
}

void elf_want_debug_file(Elf *elf, OpenReply *reply) {
        GElf_Word checksum;

        elf_build_id(elf, reply->wanted_build_id);
        g_strlcpy(reply->wanted_name, dwelf_elf_gnu_debuglink(elf, &checksum) ?: "",
                  sizeof(reply->wanted_name));
}

bool elf_is_debug_file_of(Elf *candidate, Elf *elf) {
        char wanted[BUILD_ID_HEX_SIZE], found[BUILD_ID_HEX_SIZE];
        GElf_Word checksum;
        size_t size;

        elf_build_id(elf, wanted);
        elf_build_id(candidate, found);
        if (wanted[0])
                return g_str_equal(wanted, found);

        const char *bytes = elf_rawfile(candidate, &size);
        return bytes && dwelf_elf_gnu_debuglink(elf, &checksum) &&
               libdeflate_crc32(0, bytes, size) == checksum;
}

GArray *elf_code_segments(Elf *elf) {
        GArray *segments = g_array_new(false, false, sizeof(Segment));
        GElf_Phdr header;

        for (int i = 0; i <= UINT16_MAX && gelf_getphdr(elf, i, &header); i++)
                if (header.p_type == PT_LOAD && (header.p_flags & PF_X) &&
                    MAX(header.p_offset, header.p_vaddr) <= UINT64_MAX - header.p_filesz) {
                        Segment segment = { header.p_offset, header.p_vaddr, header.p_filesz };

                        g_array_append_val(segments, segment);
                }
        return segments;
}

const Segment *segments_find(const GArray *segments, uint64_t offset) {
        FOREACH_ARRAY (segment, (const Segment *) segments->data, segments->len)
                if (offset >= segment->offset && offset - segment->offset < segment->size)
                        return segment;
        return NULL;
}
