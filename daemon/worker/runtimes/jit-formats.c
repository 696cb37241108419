#include "daemon/worker/runtimes/jit-formats.h"

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_SIZE 40

/* A record opens with its type, its size and a time. Then come a pid, a tid and an address that is unused.
 */
#define RECORD_HEADER_SIZE 16
#define RECORD_CODE_LOAD 0
#define RECORD_CODE_MOVE 1
#define LOAD_START 32
#define LOAD_SIZE 40
#define LOAD_NAME 56
#define MOVE_FROM 32
#define MOVE_START 40
#define MOVE_SIZE 48

/* A number, with or without 0x, and the blanks after it. */
static bool take_hex(View *line, uint64_t *ret) {
        size_t first = line->size > 2 && memcmp(line->data, "0x", 2) == 0 ? 2 : 0, i = first;
        uint64_t number = 0;

        for (; i < line->size && g_ascii_isxdigit(line->data[i]) && number >> 60 == 0; i++)
                number = number << 4 | g_ascii_xdigit_value((char) line->data[i]);

        size_t last = i;
        while (i < line->size && (line->data[i] == ' ' || line->data[i] == '\t'))
                i++;
        if (last == first || i == last)
                return false;

        *line = view_from(*line, i);
        *ret = number;
        return true;
}

/* START SIZE NAME */
bool perf_map_parse(JitCursor *cursor, View bytes, JitEntry *ret) {
        const uint8_t *newline = bytes.size > 0 ? memchr(bytes.data, '\n', bytes.size) : NULL;
        View line = { bytes.data, newline ? (size_t) (newline - bytes.data) : bytes.size };
        JitEntry entry = {};

        if (!newline && bytes.size < JIT_ENTRY_HEAD_SIZE)
                return false;
        cursor->offset += line.size + !!newline;

        if (!cursor->in_long_line && take_hex(&line, &entry.start) && take_hex(&line, &entry.size))
                entry.name = line;
        cursor->in_long_line = !newline;
        *ret = entry;
        return true;
}

bool jitdump_parse(JitCursor *cursor, View bytes, JitEntry *ret) {
        bool is_header = cursor->offset == 0;
        uint32_t type = view_u32(bytes, 0), size = view_u32(bytes, is_header ? 8 : 4);

        /* Nothing can be found after a broken record, so that stays unread as one that is half-written does.
         */
        if ((is_header && type != JITDUMP_MAGIC) ||
            size < (is_header ? JITDUMP_HEADER_SIZE : RECORD_HEADER_SIZE) ||
            cursor->offset + size > cursor->file_size || bytes.size < MIN(size, JIT_ENTRY_HEAD_SIZE))
                return false;
        cursor->offset += size;

        View record = view_slice(bytes, 0, size);
        if (type == RECORD_CODE_LOAD)
                *ret = (JitEntry){ view_u64(record, LOAD_START), view_u64(record, LOAD_SIZE),
                                   .name = view_from(record, LOAD_NAME) };
        else if (type == RECORD_CODE_MOVE)
                *ret = (JitEntry){ view_u64(record, MOVE_START), view_u64(record, MOVE_SIZE),
                                   view_u64(record, MOVE_FROM) };
        else
                *ret = (JitEntry){};
        return true;
}
