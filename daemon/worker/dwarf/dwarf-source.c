/* Answers with inlined calls, source files and lines. */

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <malloc.h>

#include "daemon/worker/dwarf/function-name.h"
#include "daemon/worker/dwarf/scopes.h"
#include "daemon/worker/dwarf/unpack.h"
#include "daemon/worker/elf-file.h"
#include "daemon/worker/source.h"

/* libdw keeps all that it has parsed, megabytes for one C++ unit, and cannot be made to let go of a part. */
#define PARSED_SIZE_MAX (5632 * KIB)
#define MEASURE_STEP (128 * KIB)

typedef struct DwarfSource {
        Source source;
        GList link;
        Elf *binary; /* only while its debug file is awaited */
        GArray *segments;
        DebugInfo own, shared;
        char shared_build_id[BUILD_ID_HEX_SIZE];
        Scopes *scopes;
} DwarfSource;

static GQueue sources;

static void source_forget_parsed(DwarfSource *source) {
        if (!source->scopes)
                return;

        g_clear_pointer(&source->scopes, scopes_free);
        debug_info_restart(&source->own);
        debug_info_restart(&source->shared);
        if (source->own.dwarf && source->shared.dwarf)
                dwarf_setalt(source->own.dwarf, source->shared.dwarf);
}

static size_t heap_size(void) {
        struct mallinfo2 heap = mallinfo2();

        return heap.uordblks + heap.hblkhd;
}

static void dwarf_source_rest(Source *base) {
        DwarfSource *source = (DwarfSource *) base;
        static size_t unmeasured;

        /* Measuring is slow. */
        unmeasured += source->scopes ? scopes_take_parsed_bytes(source->scopes) : 0;
        if (unmeasured < MEASURE_STEP)
                return;
        unmeasured = 0;
        if (heap_size() <= PARSED_SIZE_MAX)
                return;

        /* The one that was just used goes last. */
        g_queue_unlink(&sources, &source->link);
        g_queue_push_tail_link(&sources, &source->link);
        for (GList *link = sources.head; link && heap_size() > PARSED_SIZE_MAX; link = link->next)
                source_forget_parsed(link->data);
        malloc_trim(0);
}

/* dwz moves what the debug files of one package have in common, most names among it, to a file of its own.
 */
static int use_debug_file(DwarfSource *source, Elf *file, int scratch_fd, OpenReply *reply) {
        const void *build_id = NULL;
        const char *path;

        int r = debug_info_open(&source->own, file, scratch_fd);
        if (r < 0)
                return r;

        ssize_t size = dwelf_dwarf_gnu_debugaltlink(source->own.dwarf, &path, &build_id);
        if (size > 0) {
                build_id_format(build_id, size, source->shared_build_id);
                build_id_format(build_id, size, reply->wanted_build_id);
                g_strlcpy(reply->wanted_name, path, sizeof(reply->wanted_name));
        }
        return 0;
}

static void dwarf_source_free(Source *base) {
        DwarfSource *source = (DwarfSource *) base;

        g_queue_unlink(&sources, &source->link);
        g_clear_pointer(&source->scopes, scopes_free);
        debug_info_clear(&source->own);
        debug_info_clear(&source->shared);
        g_array_unref(source->segments);
        elf_end(source->binary);
        g_free(source);
}

static int dwarf_source_open(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply) {
        Elf *binary;

        int r = elf_map(fd, &binary);
        if (r < 0)
                return r;

        DwarfSource *source = g_new(DwarfSource, 1);
        *source = (DwarfSource){ .source.type = &dwarf_source_type,
                                 .link.data = source,
                                 .segments = elf_code_segments(binary) };
        g_queue_push_tail_link(&sources, &source->link);

        if (!elf_has_dwarf(binary)) {
                source->binary = binary;
                elf_want_debug_file(binary, reply);
        } else if ((r = use_debug_file(source, binary, scratch_fd, reply)) < 0) {
                dwarf_source_free(&source->source);
                return r;
        }

        *ret = &source->source;
        return 0;
}

static int dwarf_source_add_companion(Source *base, int fd, int scratch_fd, OpenReply *reply) {
        DwarfSource *source = (DwarfSource *) base;
        char build_id[BUILD_ID_HEX_SIZE];
        g_autoptr(Elf) file = NULL;

        int r = elf_map(fd, &file);
        if (r < 0)
                return r;

        if (source->binary) {
                if (!elf_has_dwarf(file) || !elf_is_debug_file_of(file, source->binary))
                        return -EMEDIUMTYPE;
                g_clear_pointer(&source->binary, elf_end);
                return use_debug_file(source, g_steal_pointer(&file), scratch_fd, reply);
        }

        elf_build_id(file, build_id);
        if (source->shared.dwarf || !build_id[0] || !g_str_equal(build_id, source->shared_build_id))
                return -EMEDIUMTYPE;

        r = debug_info_open(&source->shared, g_steal_pointer(&file), scratch_fd);
        if (r >= 0)
                dwarf_setalt(source->own.dwarf, source->shared.dwarf);
        return r;
}

static void find_call_site(Dwarf_Die *unit, Dwarf_Die *call, const char **ret_file, int *ret_line) {
        Dwarf_Attribute attribute;
        Dwarf_Word index, line = 0;
        Dwarf_Files *files;

        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
        *ret_line = (int) line;
        *ret_file = dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &index) == 0 &&
                                    dwarf_getsrcfiles(unit, &files, NULL) == 0 ?
                            dwarf_filesrc(files, index, NULL, NULL) :
                            NULL;
}

static void dwarf_source_look_up(Source *base, uint64_t offset, Answer *answer) {
        DwarfSource *source = (DwarfSource *) base;
        const Segment *segment = segments_find(source->segments, offset);
        Dwarf_Die unit, scopes[SCOPES_MAX];
        int line = 0;

        answer_narrow(answer, offset, offset + 1);
        if (!segment || !source->own.dwarf)
                return;
        if (!source->scopes)
                source->scopes = scopes_new(source->own.dwarf);

        uint64_t address = offset - segment->offset + segment->address;
        if (!scopes_find_unit(source->scopes, address, &unit))
                return;

        Dwarf_Line *row = scopes_find_line(source->scopes, &unit, address);
        const char *file = dwarf_linesrc(row, NULL, NULL);
        dwarf_lineno(row, &line);

        size_t n = scopes_find(source->scopes, &unit, address, scopes);
        for (; n > 1; n--) {
                char *name = function_name(&unit, &scopes[n - 1]);

                if (name)
                        answer_add_frame(answer, name, g_strdup(file), line);
                find_call_site(&unit, &scopes[n - 1], &file, &line);
        }
        answer_add_frame(answer, n > 0 ? function_name(&unit, &scopes[0]) : NULL, g_strdup(file), line);
}

const SourceType dwarf_source_type = {
        .open = dwarf_source_open,
        .add_companion = dwarf_source_add_companion,
        .look_up = dwarf_source_look_up,
        .rest = dwarf_source_rest,
        .free = dwarf_source_free,
};
