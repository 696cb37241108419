/* One mapped ELF file, and the small things that every reader of it needs. */
#pragma once

#include <gelf.h>

#include "daemon/worker/protocol.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

/* Maps the file; the descriptor is not needed afterwards. */
int elf_map(int fd, Elf **ret);

Elf_Scn *elf_section_by_name(Elf *elf, const char *name, GElf_Shdr *ret_header);
Elf_Scn *elf_section_by_type(Elf *elf, uint32_t type, GElf_Shdr *ret_header);

/* In hex; empty if there is none. */
void elf_build_id(Elf *elf, char ret[static BUILD_ID_HEX_SIZE]);
void build_id_format(const uint8_t *bytes, ssize_t size, char ret[static BUILD_ID_HEX_SIZE]);

bool elf_has_dwarf(Elf *elf);

/* Fills in the reply's wish for a separate debug file. */
void elf_want_debug_file(Elf *elf, OpenReply *reply);
/* By build id where elf has one, else by the checksum in its debug link. */
bool elf_is_debug_file_of(Elf *candidate, Elf *elf);

/* Of Segment. */
GArray *elf_code_segments(Elf *elf);
const Segment *segments_find(const GArray *segments, uint64_t offset);
