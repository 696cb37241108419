/* Answers with the rules and names of an executable or a library. */

#include <lzma.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/cfi.h"
#include "daemon/worker/elf/symtab.h"

#define MINI_DEBUG_MAX (64 * MIB)

/* How far an entry point with no rules is taken to reach. ld.so's is 60 bytes. */
#define ENTRY_POINT_SIZE 80

typedef struct ElfSource {
        Source source;
        Elf *elf, *debug, *mini_debug;
        void *mini_debug_bytes;
        GArray *segments;
        uint64_t entry_point;
        Cfi *cfi;
        Symtab *symtab;
} ElfSource;

/* Fedora and its kin keep the symbols that are not exported in a compressed ELF file inside the binary. */
static void add_mini_debug_info(ElfSource *source) {
        GElf_Shdr header;
        const Elf_Data *data =
                elf_getdata(elf_section_by_name(source->elf, ".gnu_debugdata", &header), NULL);
        uint64_t memory_limit = UINT64_MAX;
        size_t consumed = 0, size = 0;

        if (!data)
                return;

        g_autofree uint8_t *bytes = g_malloc(MINI_DEBUG_MAX);
        if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, data->d_buf, &consumed, data->d_size, bytes,
                                      &size, MINI_DEBUG_MAX) != LZMA_OK)
                return;

        source->mini_debug_bytes = g_realloc(g_steal_pointer(&bytes), size);
        source->mini_debug = elf_memory(source->mini_debug_bytes, size);
        symtab_add(source->symtab, source->mini_debug, SHT_SYMTAB);
}

static int elf_source_open(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply) {
        g_autoptr(Elf) elf = NULL;
        GElf_Ehdr header;

        int r = elf_map(fd, &elf);
        if (r < 0)
                return r;

        const Abi *abi =
                gelf_getehdr(elf, &header) ?
                        arch_abi_of_elf(header.e_machine, gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT)) :
                        NULL;
        if (!abi)
                return -ENOEXEC;

        ElfSource *source = g_new(ElfSource, 1);
        *source = (ElfSource){
                .source.type = &elf_source_type,
                .segments = elf_code_segments(elf),
                .entry_point = header.e_entry,
                .cfi = cfi_new(elf, abi),
                .symtab = symtab_new(),
        };
        source->elf = g_steal_pointer(&elf);

        bool has_symtab = symtab_add(source->symtab, source->elf, SHT_SYMTAB);
        if (!has_symtab) {
                symtab_add(source->symtab, source->elf, SHT_DYNSYM);
                add_mini_debug_info(source);
        }

        elf_build_id(source->elf, reply->build_id);
        reply->has_dwarf = elf_has_dwarf(source->elf);
        if (!has_symtab || !reply->has_dwarf)
                elf_want_debug_file(source->elf, reply);

        *ret = &source->source;
        return 0;
}

static int elf_source_add_companion(Source *base, int fd, int scratch_fd, OpenReply *reply) {
        ElfSource *source = (ElfSource *) base;
        g_autoptr(Elf) debug = NULL;

        int r = elf_map(fd, &debug);
        if (r < 0)
                return r;
        if (source->debug || !elf_is_debug_file_of(debug, source->elf))
                return -EMEDIUMTYPE;

        source->debug = g_steal_pointer(&debug);
        bool has_symtab = symtab_add(source->symtab, source->debug, SHT_SYMTAB);
        reply->has_dwarf = elf_has_dwarf(source->debug);
        if (has_symtab || reply->has_dwarf)
                return 0;

        /* It was the stripped file itself, under the name in its own link. */
        g_clear_pointer(&source->debug, elf_end);
        return -EMEDIUMTYPE;
}

static void look_up_address(ElfSource *source, uint64_t address, Answer *answer) {
        answer->span.function = address;

        if (!source->cfi || !cfi_look_up(source->cfi, address, answer)) {
                answer_narrow(answer, address, address + 1);
                if (source->entry_point != 0 && address - source->entry_point < ENTRY_POINT_SIZE) {
                        answer->span.rule.kind = RULE_OUTERMOST;
                        answer->span.function = source->entry_point;
                }
        }

        /* Nothing calls a signal trampoline, so its rules start one byte early to catch the usual look-up.
         */
        if (answer->span.rule.kind == RULE_SIGNAL && answer->span.function == address) {
                Answer trampoline = { .span = { .end = UINT64_MAX, .function = address + 1 } };
                const char *name = symtab_look_up(source->symtab, address + 1, &trampoline);

                answer_narrow(answer, address, address + 1);
                answer_add_frame(answer, name ? symbol_display_name(name) : NULL, NULL, 0);
                return;
        }

        const char *name = symtab_look_up(source->symtab, address, answer);
        answer_add_frame(answer, name ? symbol_display_name(name) : NULL, NULL, 0);
}

static void elf_source_look_up(Source *base, uint64_t offset, Answer *answer) {
        ElfSource *source = (ElfSource *) base;
        const Segment *segment = segments_find(source->segments, offset);

        if (!segment) {
                answer_narrow(answer, offset, offset + 1);
                return;
        }

        uint64_t distance = segment->address - segment->offset;
        answer_narrow(answer, segment->address, segment->address + segment->size);
        look_up_address(source, offset + distance, answer);
        answer->span.start -= distance;
        answer->span.end -= distance;
        answer->span.function -= distance;
}

static void elf_source_free(Source *base) {
        ElfSource *source = (ElfSource *) base;

        symtab_free(source->symtab);
        g_clear_pointer(&source->cfi, cfi_free);
        g_array_unref(source->segments);
        elf_end(source->mini_debug);
        g_free(source->mini_debug_bytes);
        elf_end(source->debug);
        elf_end(source->elf);
        g_free(source);
}

const SourceType elf_source_type = { elf_source_open, elf_source_add_companion, elf_source_look_up,
                                     elf_source_free };
