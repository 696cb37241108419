#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#include "daemon/worker/section.h"

#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */

Section section_find(Elf *file, const char *name) {
        GElf_Shdr header;
        GElf_Chdr compressed;

        Elf_Scn *section = elf_section_by_name(file, name, &header);
        const Elf_Data *raw = elf_rawdata(section, NULL);
        if (!raw || !raw->d_buf)
                return (Section){};
        if (!(header.sh_flags & SHF_COMPRESSED))
                return (Section){ raw->d_buf, raw->d_size, raw->d_size };

        size_t prefix = gelf_fsize(file, ELF_T_CHDR, 1, EV_CURRENT);
        if (!gelf_getchdr(section, &compressed) || raw->d_size < prefix || compressed.ch_type == 0)
                return (Section){};
        return (Section){ (const uint8_t *) raw->d_buf + prefix, raw->d_size - prefix,
                          MIN(compressed.ch_size, UNPACKED_SIZE_MAX), compressed.ch_type };
}

/* libdeflate takes a third of zlib's time. */
static bool inflate_section(const Section *section, uint8_t *destination) {
        struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
        bool done = inflater &&
                    libdeflate_zlib_decompress(inflater, section->bytes, section->packed_size, destination,
                                               section->size, NULL) == LIBDEFLATE_SUCCESS;

        libdeflate_free_decompressor(inflater);
        return done;
}

bool section_unpack(const Section *section, uint8_t *destination) {
        switch (section->compression) {
        case 0:
                memcpy(destination, section->bytes, section->size);
                return true;
        case ELFCOMPRESS_ZLIB:
                return inflate_section(section, destination);
        case COMPRESSION_ZSTD:
                return !ZSTD_isError(
                        ZSTD_decompress(destination, section->size, section->bytes, section->packed_size));
        default:
                return false;
        }
}
