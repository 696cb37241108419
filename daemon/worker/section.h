/* A section that may be compressed. libelf knows only zlib, and unpacks only onto its own heap. */
#pragma once

#include "daemon/worker/elf-file.h"

#define UNPACKED_SIZE_MAX GIB

typedef struct Section {
        const uint8_t *bytes;
        size_t packed_size, size;
        uint32_t compression; /* 0 for none */
} Section;

/* Its size is 0 if there is none. */
Section section_find(Elf *file, const char *name);
bool section_unpack(const Section *section, uint8_t *destination);
