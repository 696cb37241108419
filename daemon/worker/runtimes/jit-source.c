/* Names JIT code from a file that its process is still writing. The file is read, not mapped, since it may
 * be cut short at any moment. */

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "daemon/worker/runtimes/jit-formats.h"
#include "daemon/worker/runtimes/jit-ranges.h"
#include "daemon/worker/source.h"

#define BLOCK_SIZE (32 * KIB)
#define EDGE_SIZE 128

/* So that one large file does not keep the others waiting. It names nothing until it has all been read. */
#define READ_PER_BATCH_MAX (8 * MIB)

/* Of a perf map, only this much of the end is read. The latest entry wins, so the names found are right. */
#define BACKLOG_MAX (256 * MIB)

/* The first and the last bytes that have been read, which change when the file is written anew. */
typedef struct Edges {
        uint8_t first[EDGE_SIZE], last[EDGE_SIZE];
} Edges;

typedef struct JitSource {
        Source source;
        JitParser parse;
        int fd;
        JitCursor cursor;
        nsec_t modified;
        Edges edges;
        JitRanges ranges;
        bool checked; /* during this batch */
        bool behind;
} JitSource;

static View read_at(const JitSource *source, uint64_t offset, uint8_t *buffer, size_t size) {
        ssize_t n = pread(source->fd, buffer, size, (off_t) offset);

        return (View){ buffer, MAX(n, 0) };
}

static Edges read_edges(const JitSource *source) {
        size_t size = MIN(source->cursor.offset, EDGE_SIZE);
        Edges edges = {};

        read_at(source, 0, edges.first, size);
        read_at(source, source->cursor.offset - size, edges.last, size);
        return edges;
}

static void start_over(JitSource *source) {
        jit_ranges_clear(&source->ranges);
        source->cursor = (JitCursor){};
        source->edges = (Edges){};
}

static void add_entry(JitSource *source, const JitEntry *entry, uint64_t offset) {
        JitRange range = { entry->start, offset, entry->size, .check = entry->start };

        if (entry->size == 0 || entry->size > UINT32_MAX || entry->start > UINT64_MAX - entry->size)
                return;

        if (entry->moved_from != 0) {
                const JitRange *old = jit_ranges_find(&source->ranges, entry->moved_from);
                if (!old) {
                        jit_ranges_erase(&source->ranges, entry->start, entry->start + entry->size);
                        return;
                }
                range.entry = old->entry;
                range.check = old->check;
                jit_ranges_erase(&source->ranges, old->start, old->start + old->size);
        }
        jit_ranges_put(&source->ranges, range);
}

/* Returns whether it got any further. */
static bool read_block(JitSource *source) {
        JitCursor *cursor = &source->cursor;
        uint64_t first = cursor->offset;
        uint8_t buffer[BLOCK_SIZE];
        JitEntry entry;

        View block = read_at(source, first, buffer, MIN(sizeof(buffer), cursor->file_size - first));
        for (uint64_t at = first; source->parse(cursor, view_from(block, at - first), &entry);
             at = cursor->offset)
                add_entry(source, &entry, at);
        return cursor->offset > first;
}

static bool was_rewritten(const JitSource *source, uint64_t size) {
        if (size < source->cursor.file_size)
                return true;

        Edges edges = read_edges(source);
        return memcmp(&edges, &source->edges, sizeof(edges)) != 0;
}

static void catch_up(JitSource *source) {
        JitCursor *cursor = &source->cursor;
        struct stat st;

        if (fstat(source->fd, &st) < 0)
                return;

        uint64_t size = st.st_size;
        nsec_t modified = timespec_to_nsec(st.st_mtim);
        if (size == cursor->file_size && modified == source->modified && !source->behind)
                return;

        if (was_rewritten(source, size))
                start_over(source);
        if (source->parse == perf_map_parse && size - cursor->offset > BACKLOG_MAX) {
                start_over(source);
                *cursor = (JitCursor){ size - BACKLOG_MAX, .in_long_line = true };
        }
        cursor->file_size = size;
        source->modified = modified;

        source->behind = true;
        for (size_t i = 0; i < READ_PER_BATCH_MAX / BLOCK_SIZE && source->behind; i++)
                source->behind = read_block(source);
        source->edges = read_edges(source);
}

/* Python's trampolines on x86-64 put one word on the stack, make a call, take the word off and return. They
 * may open with endbr64. Nothing but their size tells the kinds apart. */
static void add_python_rule(const JitEntry *entry, uint64_t address, Answer *answer) {
        static const struct {
                uint8_t size, first_instruction_size;
                bool saves_fp;
        } kinds[] = {
                { 11, 4, false }, /* sub $8, %rsp */
                { 8, 1, true },   /* push %rbp */
        };
        const uint64_t endbr_size = 4;
        const Abi *abi = arch_abi_of_elf(EM_X86_64, sizeof(uint64_t));
        uint64_t from_end = entry->start + entry->size - address;

        if (!abi || !g_str_has_prefix(answer->frames[0].name ?: "", "py::"))
                return;

        FOREACH_ARRAY (kind, kinds, G_N_ELEMENTS(kinds)) {
                if (entry->size != kind->size && entry->size != kind->size + endbr_size)
                        continue;

                bool has_word = from_end > 1 && from_end + kind->first_instruction_size <= kind->size;
                int32_t depth = has_word ? abi->word_size : 0;

                answer_narrow(answer, address, address + 1);
                answer_add_step(answer, RULE_PUSH_REGISTER, 0, abi->sp, depth + abi->word_size);
                answer_add_step(answer, RULE_RESTORE_SAVED, abi->pc, abi->sp, depth);
                if (has_word && kind->saves_fp)
                        answer_add_step(answer, RULE_RESTORE_SAVED, abi->fp, abi->sp, 0);
                answer->span.rule.kind = RULE_CALL;
                answer->span.rule.return_register = abi->pc;
                answer->span.rule.has_frame_record = has_word && kind->saves_fp;
        }
}

/* Returns false if the entry is no longer where it was. */
static bool answer_from(const JitSource *source, const JitRange *range, uint64_t address, Answer *answer) {
        JitCursor cursor = { range->entry, source->cursor.file_size };
        uint8_t buffer[JIT_ENTRY_HEAD_SIZE];
        JitEntry entry;

        if (!source->parse(&cursor, read_at(source, range->entry, buffer, sizeof(buffer)), &entry) ||
            (uint32_t) entry.start != range->check)
                return false;

        answer_narrow(answer, range->start, range->start + range->size);
        answer->span.function = 0; /* Code with the same name is the same frame. */
        answer_add_frame(answer, view_text(entry.name, WORKER_TEXT_MAX), NULL, 0);
        add_python_rule(&entry, address, answer);
        return true;
}

/* With no rule, the unwinder follows the frame pointer, which JITs keep for profilers. */
static void jit_source_look_up(Source *base, uint64_t address, Answer *answer) {
        JitSource *source = (JitSource *) base;

        if (!source->checked)
                catch_up(source);
        source->checked = true;

        const JitRange *range = source->behind ? NULL : jit_ranges_find(&source->ranges, address);
        if (range && answer_from(source, range, address, answer))
                return;
        if (range)
                start_over(source);
        answer_narrow(answer, address, address + 1);
}

static void jit_source_rest(Source *base) {
        ((JitSource *) base)->checked = false;
}

static void jit_source_free(Source *base) {
        JitSource *source = (JitSource *) base;

        jit_ranges_clear(&source->ranges);
        fd_close(source->fd);
        g_free(source);
}

static bool is_same_file(int a_fd, int b_fd) {
        struct stat a, b;

        return fstat(a_fd, &a) >= 0 && fstat(b_fd, &b) >= 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static int jit_source_open(const SourceType *type, JitParser parse, Source *previous, int fd, Source **ret) {
        if (previous && is_same_file(((JitSource *) previous)->fd, fd)) {
                *ret = previous;
                return 0;
        }

        int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (own_fd < 0)
                return -errno;

        JitSource *source = g_new(JitSource, 1);
        *source = (JitSource){ .source.type = type, .parse = parse, .fd = own_fd };
        *ret = &source->source;
        return 0;
}

static int perf_map_open(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply) {
        return jit_source_open(&perf_map_source_type, perf_map_parse, previous, fd, ret);
}

static int jitdump_open(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply) {
        return jit_source_open(&jitdump_source_type, jitdump_parse, previous, fd, ret);
}

const SourceType perf_map_source_type = { perf_map_open, NULL, jit_source_look_up, jit_source_free,
                                          jit_source_rest };
const SourceType jitdump_source_type = { jitdump_open, NULL, jit_source_look_up, jit_source_free,
                                         jit_source_rest };
