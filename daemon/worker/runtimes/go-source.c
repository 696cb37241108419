/* Answers for the Go code in an ELF file, and leaves the rest of it to the plain ELF source. */

#include "daemon/worker/elf-file.h"
#include "daemon/worker/runtimes/go-rules.h"

typedef struct GoSource {
        Source source;
        Source *plain;
        Elf *elf;
        GArray *segments;
        const GoMachine *machine;
        GoModule module;
        Pclntab table;
} GoSource;

static void go_source_free(Source *base) {
        GoSource *source = (GoSource *) base;

        if (source->plain)
                source->plain->type->free(source->plain);
        g_clear_pointer(&source->segments, g_array_unref);
        go_module_clear(&source->module);
        elf_end(source->elf);
        g_free(source);
}

static bool read_tables(GoSource *source, int fd) {
        GElf_Ehdr header;

        if (elf_map(fd, &source->elf) < 0 || !gelf_getehdr(source->elf, &header))
                return false;
        source->machine = go_machine_of_elf(header.e_machine);
        return source->machine && go_module_find(source->elf, &source->module) >= 0 &&
               pclntab_init(&source->table, &source->module) >= 0;
}

/* DWARF would tell of Go code what is known already, at great cost. It is worth that only where Go is the
 * smaller part of a program. */
static bool is_mostly_go(const GoSource *source) {
        uint64_t size = 0;

        FOREACH_ARRAY (segment, (const Segment *) source->segments->data, source->segments->len)
                size += segment->size;
        return pclntab_code_size(&source->table) > size / 2;
}

static int go_source_open(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply) {
        Source *plain;

        int r = elf_source_type.open(NULL, fd, scratch_fd, &plain, reply);
        if (r < 0)
                return r;

        GoSource *source = g_new0(GoSource, 1);
        if (!read_tables(source, fd)) {
                go_source_free(&source->source);
                *ret = plain;
                return 0;
        }

        source->source.type = &go_source_type;
        source->plain = plain;
        source->segments = elf_code_segments(source->elf);
        reply->has_dwarf &= !is_mostly_go(source);
        *ret = &source->source;
        return 0;
}

/* A debug file still names the C code. */
static int go_source_add_companion(Source *base, int fd, int scratch_fd, OpenReply *reply) {
        Source *plain = ((GoSource *) base)->plain;

        int r = plain->type->add_companion(plain, fd, scratch_fd, reply);
        reply->has_dwarf &= !is_mostly_go((GoSource *) base);
        return r;
}

/* The runtime makes up a return address at the very start of this function when C calls back into Go, so
 * the look-up lands on the byte before it. */
static bool is_returned_to(const Pclntab *table, uint64_t address, GoFunction *ret) {
        Answer ignored = { .span.end = UINT64_MAX };

        return pclntab_find(table, address, &ignored, ret) && ret->start == address &&
               go_function_is(table, ret, "runtime.systemstack_switch");
}

static bool look_up_address(const GoSource *source, uint64_t address, Answer *answer) {
        const Pclntab *table = &source->table;
        GoFunction function, next;
        GoRun depth;

        if (!pclntab_find(table, address, answer, &function))
                return false;

        bool borrows_last_byte = is_returned_to(table, function.end, &next);
        uint64_t place = address;
        if (borrows_last_byte && address + 1 == function.end) {
                function = next;
                address++;
                answer->span.end++;
        } else if (borrows_last_byte)
                answer_narrow(answer, 0, function.end - 1);

        bool is_go = go_function_depth(table, &function, address, &depth);
        if (is_go) {
                answer->span.function = function.start;
                go_rule_look_up(source->machine, table, &function, &depth, address, answer);
                go_function_add_frames(table, &function, address, answer);
        }
        if (!is_go || address != place) {
                answer->span.start = place;
                answer->span.end = place + 1;
        }
        return is_go;
}

static void go_source_look_up(Source *base, uint64_t offset, Answer *answer) {
        GoSource *source = (GoSource *) base;
        const Segment *segment = segments_find(source->segments, offset);

        if (!segment) {
                answer_narrow(answer, offset, offset + 1);
                return;
        }

        uint64_t distance = segment->address - segment->offset;
        answer_narrow(answer, segment->address, segment->address + segment->size);
        bool is_go = look_up_address(source, offset + distance, answer);
        uint64_t start = answer->span.start - distance, end = answer->span.end - distance;

        answer->span.start = 0;
        answer->span.end = UINT64_MAX;
        if (is_go)
                answer->span.function -= distance;
        else
                source->plain->type->look_up(source->plain, offset, answer);
        answer_narrow(answer, start, end);
}

static void go_source_offer_functions(Source *base, FunctionSearch *search) {
        const GoSource *source = (GoSource *) base;

        search->has_go = true;
        source->plain->type->offer_functions(source->plain, search);
        pclntab_offer_functions(&source->table, source->segments, search);
}

const SourceType go_source_type = { go_source_open, go_source_add_companion, go_source_look_up,
                                    go_source_free, .offer_functions = go_source_offer_functions };
