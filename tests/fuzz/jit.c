/* A perf map or a jitdump, which is written in two steps and then written over. */

#include "daemon/worker/runtimes/jit-formats.h"
#include "tests/fuzz/answers.h"

static void ask_about_entries(Source *source, JitParser parse, View file) {
        JitCursor cursor = { .file_size = file.size };
        JitEntry entry;

        ask(source, 0);
        while (parse(&cursor, view_from(file, cursor.offset), &entry)) {
                ask(source, entry.start);
                ask(source, entry.start + entry.size - 2);
        }
        source->type->rest(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        bool is_dump = size > 0 && data[0] == 'D';
        JitParser parse = is_dump ? jitdump_parse : perf_map_parse;
        _cleanup_close_ int fd = file_of(data, size / 2);
        View file = { data, size };
        Source *source;

        g_assert(source_type_of(is_dump ? SOURCE_JITDUMP : SOURCE_PERF_MAP)
                         ->open(NULL, fd, -EBADF, &source, &(OpenReply){}) == 0);
        ask_about_entries(source, parse, file);
        g_assert(pwrite(fd, data, size, 0) >= 0);
        ask_about_entries(source, parse, file);
        g_assert(pwrite(fd, data, size / 4, (off_t) size / 2) >= 0);
        ask_about_entries(source, parse, file);
        source->type->free(source);
        return 0;
}
