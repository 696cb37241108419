#include <dwarf.h>
#include <elfutils/libdw.h>

#include "daemon/worker/elf/cfi-program.h"
#include "daemon/worker/elf/cfi.h"
#include "daemon/worker/section.h"

/* Both count from the base of their table. */
typedef struct TableEntry {
        int32_t start, fde;
} TableEntry;

struct Cfi {
        const Abi *abi;
        const uint8_t *ident;
        Elf_Data section;
        uint8_t *unpacked;
        uint64_t section_address;
        bool is_eh_frame;

        const TableEntry *table;
        size_t table_length;
        uint64_t table_base;
        GArray *own_table;

        /* The latest CIE. Most files have two or three. */
        Dwarf_Off cie_offset;
        CfiProgram cie;
        uint8_t address_encoding;
        bool has_augmentation;
};

static uint64_t read_pointer(const Cfi *cfi, Cursor *cursor, uint8_t encoding) {
        uint64_t place = cfi->section_address + (cursor->next - (const uint8_t *) cfi->section.d_buf),
                 number;
        unsigned form = encoding & 0x07,
                 size = form == DW_EH_PE_absptr ? cfi->abi->word_size : 1u << (form - 1);

        if (form == DW_EH_PE_uleb128)
                number = encoding & DW_EH_PE_signed ? (uint64_t) cursor_sleb(cursor) : cursor_uleb(cursor);
        else if (size <= sizeof(number))
                number = encoding & DW_EH_PE_signed ? (uint64_t) cursor_signed(cursor, size) :
                                                      cursor_unsigned(cursor, size);
        else
                return cursor->failed = true;
        return (encoding & 0x70) == DW_EH_PE_pcrel ? place + number : number;
}

static bool read_entry(Cfi *cfi, Dwarf_Off offset, Dwarf_Off *ret_next, Dwarf_CFI_Entry *ret) {
        return offset < cfi->section.d_size &&
               dwarf_next_cfi(cfi->ident, &cfi->section, cfi->is_eh_frame, offset, ret_next, ret) == 0;
}

static bool load_cie(Cfi *cfi, Dwarf_Off offset) {
        Dwarf_CFI_Entry entry;
        Dwarf_Off next;

        if (cfi->cie.common.next && offset == cfi->cie_offset)
                return true;
        if (!read_entry(cfi, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry) ||
            entry.cie.initial_instructions > entry.cie.initial_instructions_end)
                return false;

        const Dwarf_CIE *cie = &entry.cie;
        cfi->cie_offset = offset;
        cfi->cie = (CfiProgram){ .common = { cie->initial_instructions, cie->initial_instructions_end },
                                 .code_factor = cie->code_alignment_factor,
                                 .data_factor = cie->data_alignment_factor,
                                 .return_register = cie->return_address_register,
                                 .is_signal = strchr(cie->augmentation, 'S') };
        cfi->address_encoding = DW_EH_PE_absptr;
        cfi->has_augmentation = cie->augmentation[0] == 'z';

        Cursor data = { cie->augmentation_data, cie->initial_instructions };
        for (const char *letter = cie->augmentation; cfi->has_augmentation && *letter; letter++)
                if (*letter == 'R')
                        cfi->address_encoding = cursor_unsigned(&data, 1);
                else if (*letter == 'P')
                        read_pointer(cfi, &data, cursor_unsigned(&data, 1));
                else if (*letter == 'L')
                        cursor_take(&data, 1);
        return true;
}

static bool read_program(Cfi *cfi, const Dwarf_CFI_Entry *entry, CfiProgram *ret) {
        if (dwarf_cfi_cie_p(entry) || entry->fde.start > entry->fde.end ||
            !load_cie(cfi, entry->fde.CIE_pointer))
                return false;

        *ret = cfi->cie;
        ret->own = (Cursor){ entry->fde.start, entry->fde.end };
        ret->start = read_pointer(cfi, &ret->own, cfi->address_encoding);
        ret->end = ret->start + read_pointer(cfi, &ret->own, cfi->address_encoding & 0x0f);
        if (cfi->has_augmentation)
                cursor_take(&ret->own, cursor_uleb(&ret->own));
        return !ret->own.failed;
}

/* Needs no section headers, which some packers remove. */
static bool use_search_table(Cfi *cfi, Elf *elf) {
        /* The forms that every linker of our CPUs writes. */
        static const uint8_t usual_header[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                                DW_EH_PE_datarel | DW_EH_PE_sdata4 };
        const size_t header_size = 12;
        GElf_Phdr segment;
        size_t file_size;

        char *file = elf_rawfile(elf, &file_size);
        for (int i = 0; file && i <= UINT16_MAX && gelf_getphdr(elf, i, &segment); i++) {
                if (segment.p_type != PT_GNU_EH_FRAME || segment.p_offset % sizeof(int32_t) != 0 ||
                    segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset ||
                    segment.p_filesz < header_size ||
                    memcmp(file + segment.p_offset, usual_header, sizeof(usual_header)) != 0)
                        continue;

                const int32_t *header = (const void *) (file + segment.p_offset);
                int64_t distance = (int64_t) header[1] + (int64_t) sizeof(usual_header);
                if (cfi->section_address != segment.p_vaddr + distance) {
                        uint64_t offset = MIN(segment.p_offset + distance, file_size);

                        cfi->section = (Elf_Data){ .d_buf = file + offset, .d_size = file_size - offset };
                        cfi->section_address = segment.p_vaddr + distance;
                }
                cfi->table = (const void *) (file + segment.p_offset + header_size);
                cfi->table_length =
                        MIN((uint32_t) header[2], (segment.p_filesz - header_size) / sizeof(TableEntry));
                cfi->table_base = segment.p_vaddr;
                return true;
        }
        return false;
}

static int entry_compare(const void *a, const void *b) {
        return CMP(((const TableEntry *) a)->start, ((const TableEntry *) b)->start);
}

/* .debug_frame has no search table, and gcc links static programs without one. */
static void build_search_table(Cfi *cfi) {
        Dwarf_CFI_Entry entry;
        CfiProgram program;

        cfi->table_base = cfi->section_address;
        cfi->own_table = g_array_new(false, false, sizeof(TableEntry));
        for (Dwarf_Off offset = 0, next; offset <= INT32_MAX && read_entry(cfi, offset, &next, &entry);
             offset = next)
                /* The entries of functions that the linker dropped start at 0. */
                if (read_program(cfi, &entry, &program) && program.start != 0 &&
                    program.end > program.start) {
                        TableEntry added = { (int32_t) (program.start - cfi->table_base), (int32_t) offset };

                        g_array_append_val(cfi->own_table, added);
                }
        g_array_sort(cfi->own_table, entry_compare);

        cfi->table = (const void *) cfi->own_table->data;
        cfi->table_length = cfi->own_table->len;
}

static Cfi *cfi_new(Elf *elf, const Abi *abi, bool is_eh_frame) {
        const char *name = is_eh_frame ? ".eh_frame" : ".debug_frame";
        Section section = section_find(elf, name);
        Cfi cfi = { .abi = abi,
                    .ident = (const uint8_t *) elf_getident(elf, NULL),
                    .is_eh_frame = is_eh_frame };
        GElf_Shdr header;

        if (section.size > 0 && section.compression != 0) {
                g_autofree uint8_t *bytes = g_try_malloc(section.size);

                if (!bytes || !section_unpack(&section, bytes))
                        return NULL;
                section.bytes = cfi.unpacked = g_steal_pointer(&bytes);
        }
        if (section.size > 0 && elf_section_by_name(elf, name, &header)) {
                cfi.section = (Elf_Data){ .d_buf = (void *) section.bytes, .d_size = section.size };
                cfi.section_address = header.sh_addr;
        }
        if (!is_eh_frame || !use_search_table(&cfi, elf)) {
                if (!cfi.section.d_buf)
                        return NULL;
                build_search_table(&cfi);
        }
        return g_memdup2(&cfi, sizeof(cfi));
}

Cfi *cfi_new_eh_frame(Elf *elf, const Abi *abi) {
        return cfi_new(elf, abi, true);
}

Cfi *cfi_new_debug_frame(Elf *elf, const Abi *abi) {
        return cfi_new(elf, abi, false);
}

void cfi_free(Cfi *cfi) {
        if (!cfi)
                return;

        g_clear_pointer(&cfi->own_table, g_array_unref);
        g_free(cfi->unpacked);
        g_free(cfi);
}

bool cfi_look_up(Cfi *cfi, uint64_t address, Answer *answer, uint64_t *ret_end) {
        Dwarf_CFI_Entry entry;
        CfiProgram program;
        Dwarf_Off next;

        if (!cfi)
                return false;

        size_t n = PARTITION_POINT(i, cfi->table_length, cfi->table_base + cfi->table[i].start <= address);
        if (n < cfi->table_length)
                answer_narrow(answer, 0, cfi->table_base + cfi->table[n].start);
        if (n == 0)
                return false;

        answer_narrow(answer, cfi->table_base + cfi->table[n - 1].start, UINT64_MAX);
        if (!read_entry(cfi, cfi->table_base + cfi->table[n - 1].fde - cfi->section_address, &next,
                        &entry) ||
            !read_program(cfi, &entry, &program) || program.start > address)
                return false;
        if (program.end <= address) {
                answer_narrow(answer, program.end, UINT64_MAX);
                return false;
        }

        cfi_program_run(&program, cfi->abi, address, answer);
        answer->span.function = program.start;
        *ret_end = program.end;
        return true;
}
