/* A choice of decoder, then a piece of stored history without its checksum. */

#include "daemon/store/block.h"
#include "daemon/store/journal.h"
#include "daemon/store/names.h"
#include "tests/fuzz/fuzz.h"

#define N_NODES 100
#define RECORDS_MAX 1000

/* NOLINTBEGIN(bugprone-reserved-identifier) */
uint64_t __real_decoder_number(Decoder *decoder, uint64_t max);
uint64_t __wrap_decoder_number(Decoder *decoder, uint64_t max);

/* A few bytes can stand for millions of equal records, and the fuzzer would spend all its time on those. */
uint64_t __wrap_decoder_number(Decoder *decoder, uint64_t max) {
        return __real_decoder_number(decoder, max < SECOND_MAX / 2 ? MIN(max, RECORDS_MAX) : max);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void decode_samples(Decoder *decoder, Span bytes) {
        g_auto(SampleBlock) block = {};

        if (sample_block_decode(decoder, bytes, N_NODES, &block) >= 0)
                FOREACH_ARRAY (row, block.rows.items, block.rows.n)
                        g_assert(row->stack < N_NODES && row->task < block.tasks.n);
}

static void decode_cells(Decoder *decoder, Span bytes) {
        g_auto(Cells) cells = {};

        cell_block_decode(decoder, bytes, CELL_COUNTER, &cells);
}

static void decode_tree(Decoder *decoder, Span bytes) {
        g_auto(TreeBlock) block = {};

        if (tree_block_decode(decoder, bytes, &block) >= 0)
                for (size_t i = 1; i < block.tree.n_nodes; i++)
                        g_assert(block.tree.nodes[i].parent < i &&
                                 block.tree.nodes[i].location < block.tree.n_locations);
}

static void decode_directory(Decoder *decoder, Span bytes) {
        g_auto(Directory) directory = {};

        directory_decode(decoder, bytes, &directory);
}

/* Twice, since a record builds on those before it. */
static void decode_journal(Decoder *decoder, Span bytes) {
        HeadView view = {};
        size_t first = bytes.size > 0 ? MIN(bytes.data[0], bytes.size - 1) : 0;

        if (bytes.size > 0 && journal_decode(decoder, (Span){ bytes.data + 1, first }, 1, &view) >= 0)
                journal_decode(decoder, (Span){ bytes.data + 1 + first, bytes.size - 1 - first }, 1, &view);
        head_view_clear(&view);
}

static void decode_name(Decoder *decoder, Span bytes) {
        const char *name, *unit;
        CgroupLabels cgroup = {};
        TaskLabels task = {};
        Frame frame = {};

        if (name_decode_event(bytes, &name, &unit)) {
                touch_text(name);
                touch_text(unit);
        }
        if (name_decode_frame(bytes, NAME_FUNCTION, &frame) ||
            name_decode_frame(bytes, NAME_MODULE, &frame)) {
                touch_text(frame.name);
                touch_text(frame.file);
        }
        name_decode_cgroup(bytes, &cgroup);
        for (NameKind kind = NAME_PROGRAM; kind <= NAME_NAMESPACES; kind++)
                name_decode_task(bytes, kind, &task);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        static void (*const decoders[])(Decoder *, Span) = { decode_samples,   decode_cells,   decode_tree,
                                                             decode_directory, decode_journal, decode_name };
        g_auto(Decoder) decoder = {};

        if (size > 0)
                decoders[data[0] % G_N_ELEMENTS(decoders)](&decoder, (Span){ data + 1, size - 1 });
        return 0;
}
