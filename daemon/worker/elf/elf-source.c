/* Answers with the rules and names of an executable or a library. */

#include <lzma.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/cfi.h"
#include "daemon/worker/elf/inference.h"
#include "daemon/worker/elf/plt.h"
#include "daemon/worker/elf/symtab.h"

#define MINI_DEBUG_MAX (64 * MIB)

typedef struct ElfSource {
        Source source;
        Elf *elf, *debug, *mini_debug;
        void *mini_debug_bytes;
        GArray *segments;
        const Abi *abi;
        Cfi *eh_frame, *debug_frame;
        bool has_symtab, sought_debug_frame;
        Inference *inference;
        Plt *plt;
        Symtab *symtab;

        /* Places ascend, so several in a row are in one function. */
        const char *last_raw_name;
        char *last_name;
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
                .abi = abi,
                .eh_frame = cfi_new_eh_frame(elf, abi),
                .inference = inference_new(header.e_entry),
                .plt = plt_new(elf, abi),
                .symtab = symtab_new(),
        };
        source->elf = g_steal_pointer(&elf);

        source->has_symtab = symtab_add(source->symtab, source->elf, SHT_SYMTAB);
        if (!source->has_symtab) {
                symtab_add(source->symtab, source->elf, SHT_DYNSYM);
                add_mini_debug_info(source);
        }

        elf_build_id(source->elf, reply->build_id);
        reply->has_dwarf = elf_has_dwarf(source->elf);
        if (!source->has_symtab || !reply->has_dwarf)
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

        /* One that adds nothing is the file itself, under the name in its own link. */
        bool adds_symtab = !source->has_symtab && symtab_add(source->symtab, debug, SHT_SYMTAB);
        reply->has_dwarf = elf_has_dwarf(debug);
        if (!adds_symtab && !reply->has_dwarf)
                return -EMEDIUMTYPE;

        source->debug = g_steal_pointer(&debug);
        return 0;
}

static char *display_name(ElfSource *source, const char *raw) {
        if (raw && raw != source->last_raw_name) {
                g_free(source->last_name);
                source->last_name = symbol_display_name(raw);
                source->last_raw_name = raw;
        }
        return raw ? g_strdup(source->last_name) : NULL;
}

static const char *function_at(ElfSource *source, uint64_t address) {
        Answer answer;

        answer.span = (WireSpan){ .end = UINT64_MAX, .function = address };
        return symtab_look_up(source->symtab, address, &answer);
}

static char *stub_name(ElfSource *source, const PltStub *stub) {
        const char *raw = stub->resolver ? function_at(source, stub->resolver) : stub->callee;
        g_autofree char *callee = raw && raw[0] ? symbol_display_name(raw) : NULL;

        return callee ? g_strconcat(callee, "@plt", NULL) : NULL;
}

static bool look_up_cfi(ElfSource *source, uint64_t address, Answer *answer, uint64_t *ret_end) {
        if (cfi_look_up(source->eh_frame, address, answer, ret_end))
                return true;

        if (!source->sought_debug_frame)
                source->debug_frame = cfi_new_debug_frame(source->elf, source->abi) ?:
                                              source->debug ?
                                              cfi_new_debug_frame(source->debug, source->abi) :
                                              NULL;
        source->sought_debug_frame = true;
        return cfi_look_up(source->debug_frame, address, answer, ret_end);
}

/* Some linkers put headers and constants in the segment of the code. Returns whether the address may be
 * code.
 */
static bool narrow_to_section(Elf *elf, uint64_t address, Answer *answer) {
        bool has_sections = false;
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
                if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
                        continue;

                uint64_t end = header.sh_addr + MIN(header.sh_size, UINT64_MAX - header.sh_addr);
                has_sections = true;
                if (address < header.sh_addr)
                        answer_narrow(answer, 0, header.sh_addr);
                else if (address >= end)
                        answer_narrow(answer, end, UINT64_MAX);
                else {
                        answer_narrow(answer, header.sh_addr, end);
                        return true;
                }
        }
        return !has_sections;
}

/* The linker pastes each of these together into one function, of which a symbol may cover only a piece. */
static bool is_init_or_fini(Elf *elf, uint64_t address) {
        GElf_Shdr header;

        return (elf_section_by_name(elf, ".init", &header) && address - header.sh_addr < header.sh_size) ||
               (elf_section_by_name(elf, ".fini", &header) && address - header.sh_addr < header.sh_size);
}

static Text text_of(const ElfSource *source, const Segment *segment) {
        size_t file_size;
        const uint8_t *file = (const uint8_t *) elf_rawfile(source->elf, &file_size);
        uint64_t offset = MIN(segment->offset, file_size);

        return (Text){ source->abi, file + offset, segment->address,
                       MIN(segment->size, file_size - offset) };
}

/* The answer has been narrowed to where there are no rules. */
static void
infer_rule(ElfSource *source, const Text *text, const PltStub *stub, uint64_t address, Answer *answer) {
        if (!stub && !narrow_to_section(source->elf, address, answer)) {
                answer->span.rule = (UnwindRule){ RULE_OPAQUE };
                answer->span.function = answer->span.start;
                return;
        }

        Stretch stretch = { answer->span.start, answer->span.end };
        if (stub)
                stretch.is_function = stub->callee || stub->resolver;
        else if (is_init_or_fini(source->elf, address))
                stretch.is_function = true;
        else
                symtab_narrow_stretch(source->symtab, address, &stretch);
        inference_look_up(source->inference, text, stretch, address, answer);
        answer->span.rule.is_inferred = !stub;
}

static void look_up_address(ElfSource *source, const Segment *segment, uint64_t address, Answer *answer) {
        const PltStub *stub = plt_find(source->plt, address);
        Text text = text_of(source, segment);
        uint64_t end;
        char *name;

        if (stub)
                answer_narrow(answer, stub->start, stub->end);
        if (!look_up_cfi(source, address, answer, &end))
                infer_rule(source, &text, stub, address, answer);
        else if (!stub)
                inference_correct(source->inference, &text,
                                  (Stretch){ answer->span.function, end, .is_function = true }, address,
                                  answer);

        if (stub) {
                answer->span.function = stub->start;
                name = stub_name(source, stub);
        } else if (answer->span.rule.kind == RULE_SIGNAL)
                /* Nothing calls a trampoline, so its rules start one byte early to catch the usual look-up.
                 */
                name = display_name(source, function_at(source, ++answer->span.function));
        else
                name = display_name(source, symtab_look_up(source->symtab, address, answer));
        answer_add_frame(answer, name, NULL, 0);
}

static void elf_source_look_up(Source *base, uint64_t offset, Answer *answer) {
        ElfSource *source = (ElfSource *) base;
        const Segment *segment = segments_find(source->segments, offset);

        if (!segment) {
                answer_narrow(answer, offset, offset + 1);
                answer->span.rule.kind = RULE_OPAQUE;
                return;
        }

        uint64_t distance = segment->address - segment->offset;
        answer_narrow(answer, segment->address, segment->address + segment->size);
        look_up_address(source, segment, offset + distance, answer);
        answer->span.start -= distance;
        answer->span.end -= distance;
        answer->span.function -= distance;
}

static void elf_source_rest(Source *base) {
        inference_rest(((ElfSource *) base)->inference);
}

static void elf_source_offer_functions(Source *base, FunctionSearch *search) {
        const ElfSource *source = (ElfSource *) base;
        GElf_Shdr header;

        /* Also of releases and machines whose tables are not understood. */
        search->has_go |= elf_section_by_name(source->elf, ".gopclntab", &header) ||
                          elf_section_by_name(source->elf, ".go.buildinfo", &header) ||
                          elf_section_by_name(source->elf, ".note.go.buildid", &header);
        symtab_offer_functions(source->symtab, source->segments, search);
}

static void elf_source_free(Source *base) {
        ElfSource *source = (ElfSource *) base;

        symtab_free(source->symtab);
        g_free(source->last_name);
        plt_free(source->plt);
        inference_free(source->inference);
        cfi_free(source->eh_frame);
        cfi_free(source->debug_frame);
        g_array_unref(source->segments);
        elf_end(source->mini_debug);
        g_free(source->mini_debug_bytes);
        elf_end(source->debug);
        elf_end(source->elf);
        g_free(source);
}

const SourceType elf_source_type = { elf_source_open, elf_source_add_companion, elf_source_look_up,
                                     elf_source_free, elf_source_rest,          elf_source_offer_functions };
