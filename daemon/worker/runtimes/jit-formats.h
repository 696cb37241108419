/* The two kinds of file in which JITs name their code, as Linux's perf defines them. */
#pragma once

#include "daemon/worker/runtimes/view.h"

/* Enough of an entry to hold its numbers and as much of its name as is shown. */
#define JIT_ENTRY_HEAD_SIZE (2 * KIB)

typedef struct JitCursor {
        uint64_t offset, file_size;
        bool in_long_line;
} JitCursor;

typedef struct JitEntry {
        uint64_t start, size; /* no size: it is not about code */
        uint64_t moved_from;  /* if not 0, the code was there and keeps its name */
        View name;
} JitEntry;

/* Reads the entry at the cursor, where the bytes start, and moves past it. Returns false if it needs more
 * bytes, which is only when it has fewer than JIT_ENTRY_HEAD_SIZE or the entry is not all in the file yet.
 */
typedef bool (*JitParser)(JitCursor *cursor, View bytes, JitEntry *ret);

bool perf_map_parse(JitCursor *cursor, View bytes, JitEntry *ret);
bool jitdump_parse(JitCursor *cursor, View bytes, JitEntry *ret);
