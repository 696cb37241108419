#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/worker/dwarf/unpack.h"
#include "daemon/worker/section.h"

static const char *const needed[] = {
        ".debug_abbrev", ".debug_addr",        ".debug_aranges",    ".debug_info",
        ".debug_line",   ".debug_line_str",    ".debug_ranges",     ".debug_rnglists",
        ".debug_str",    ".debug_str_offsets", ".gnu_debugaltlink",
};

#define NEEDED_COUNT G_N_ELEMENTS(needed)

/* The image opens with this. After the null section come the names, then those of `needed`. */
typedef struct ImageHeader {
        Elf64_Ehdr elf;
        Elf64_Shdr sections[2 + NEEDED_COUNT];
        char names[256];
} ImageHeader;

static int write_image(uint8_t *image, const Section sections[static NEEDED_COUNT], uint16_t machine) {
        ImageHeader *header = (ImageHeader *) image;
        size_t offset = sizeof(ImageHeader);
        char *name = header->names + 1;

        /* DWARF states its own address size, so the class of the ELF around it does not matter. */
        header->elf = (Elf64_Ehdr){
                .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                .e_type = ET_DYN,
                .e_machine = machine,
                .e_version = EV_CURRENT,
                .e_shoff = offsetof(ImageHeader, sections),
                .e_ehsize = sizeof(Elf64_Ehdr),
                .e_shentsize = sizeof(Elf64_Shdr),
                .e_shnum = G_N_ELEMENTS(header->sections),
                .e_shstrndx = 1,
        };
        header->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
                                            .sh_offset = offsetof(ImageHeader, names),
                                            .sh_size = sizeof(header->names) };

        for (size_t i = 0; i < NEEDED_COUNT; i++) {
                if (sections[i].size == 0)
                        continue;
                if (!section_unpack(&sections[i], image + offset))
                        return -EBADMSG;

                header->sections[2 + i] = (Elf64_Shdr){ .sh_name = name - header->names,
                                                        .sh_type = SHT_PROGBITS,
                                                        .sh_offset = offset,
                                                        .sh_size = sections[i].size };
                name = stpcpy(name, needed[i]) + 1;
                offset += sections[i].size;
        }
        return 0;
}

static int unpack(DebugInfo *info, Elf *file, const Section sections[static NEEDED_COUNT], int scratch_fd) {
        size_t size = sizeof(ImageHeader);
        GElf_Ehdr header;

        FOREACH_ARRAY (section, sections, NEEDED_COUNT)
                size += section->size;
        if (size > UNPACKED_SIZE_MAX || !gelf_getehdr(file, &header))
                return -EFBIG;

        /* Allocated first, since a full disk would otherwise show as SIGBUS. */
        bool on_disk = fallocate(scratch_fd, 0, 0, (off_t) size) >= 0;
        void *image = mmap(NULL, size, PROT_READ | PROT_WRITE,
                           on_disk ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, on_disk ? scratch_fd : -1, 0);
        if (image == MAP_FAILED)
                return -errno;

        info->image = image;
        info->image_size = size;
        int r = write_image(image, sections, header.e_machine);
        if (r < 0)
                return r;

        info->elf = elf_memory(image, size);
        return 0;
}

int debug_info_open(DebugInfo *ret, Elf *elf, int scratch_fd) {
        _cleanup_(debug_info_clear) DebugInfo info = {};
        g_autoptr(Elf) file = elf;
        Section sections[NEEDED_COUNT];
        bool compressed = false;

        for (size_t i = 0; i < NEEDED_COUNT; i++) {
                sections[i] = section_find(file, needed[i]);
                compressed |= sections[i].compression != 0;
        }

        if (compressed) {
                int r = unpack(&info, file, sections, scratch_fd);
                if (r < 0)
                        return r;
        } else
                info.elf = g_steal_pointer(&file);

        info.dwarf = dwarf_begin_elf(info.elf, DWARF_C_READ, NULL);
        if (!info.dwarf)
                return -ENODATA;

        *ret = info;
        info = (DebugInfo){};
        return 0;
}

void debug_info_clear(DebugInfo *info) {
        dwarf_end(info->dwarf);
        elf_end(info->elf);
        if (info->image)
                munmap(info->image, info->image_size);
        *info = (DebugInfo){};
}

void debug_info_restart(DebugInfo *info) {
        dwarf_end(info->dwarf);
        info->dwarf = info->elf ? dwarf_begin_elf(info->elf, DWARF_C_READ, NULL) : NULL;
}
