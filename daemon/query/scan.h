/* The one way to the data: walks history and memory, and hands over what a selection takes. */
#pragma once

#include "daemon/query/grouping.h"
#include "daemon/query/plan.h"
#include "daemon/store/names.h"
#include "daemon/store/tree.h"

#define BATCH_ROWS 512

typedef struct Batch {
        const Task *tasks;
        uint32_t task_list; /* numbers them from 1, since their memory is re-used */
        Row rows[BATCH_ROWS];
        uint32_t groups[BATCH_ROWS];
        size_t n;
        bool counts; /* towards totals. If not, other rows did. */
        bool stacks; /* are in the scan's tree */
} Batch;

/* Batches with stacks come between a tree's begin and end, which may be NULL. */
typedef struct Sink {
        void (*take)(void *userdata, const Batch *batch);
        void (*begin_tree)(void *userdata);
        void (*end_tree)(void *userdata);
        bool stacks_only; /* Batches without stacks are of no use to it. */
} Sink;

typedef struct Scan {
        Query *query;
        const Selection *selection;
        Needs needs;
        Grouping grouping;
        Plan plan;
        const char *unit;

        /* Where it is. */
        Source source;
        Tree tree;

        unsigned passes;
        uint64_t unfocusable; /* samples whose stacks focus could not see */
        bool folded, stacks_unattributed;

        Numbers frames;   /* by location, plus two; 0 until known */
        Numbers verdicts; /* by task, likewise */
        Bytes focus;      /* by frame, a Truth plus one; 0 until known */
        NodeMap focused;
        Batch batch;
} Scan;

/* Fills in what the selection itself needs. fallback is as for grouping_init(). Returns whether all is well.
 */
bool scan_init(Scan *scan, Query *query, const Selection *selection, const char *fallback, Needs needs);
void scan_clear(Scan *scan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, scan_clear)

/* The first pass also keeps the groups' totals. The sink may be NULL. */
bool scan_samples(Scan *scan, const Sink *sink, void *userdata);

/* The frame at a location of the current tree, as query_frame() gives it. */
static inline uint32_t scan_frame(Scan *scan, uint32_t location) {
        uint32_t *known = &scan->frames.items[location];

        if (G_UNLIKELY(*known == 0))
                *known = query_frame(scan->query, &scan->source, &scan->tree.locations[location]) + 2;
        return *known - 2;
}

/* The key of that frame, or 0 if it is not shown. For FRAMES_BY_FILE, where a head has them ready. */
static inline uint64_t scan_function(Scan *scan, uint32_t location) {
        if (scan->source.head && !scan->query->lines) {
                uint64_t key = scan->source.head->functions[location];

                return key & FUNCTION_IS_PLUMBING && !scan->query->plumbing ? 0 :
                                                                              key & ~FUNCTION_IS_PLUMBING;
        }

        uint32_t frame = scan_frame(scan, location);
        return frame == NONE ? 0 : scan->query->frames.items[frame].key;
}

typedef struct CellSink {
        /* Whether to read a cgroup's cells. NULL means the host's alone. */
        bool (*wants)(void *userdata, NameId cgroup);
        void (*take)(void *userdata, const Cell *cell);
} CellSink;

bool scan_cells(Scan *scan, CellKind kind, const CellSink *sink, void *userdata);

/* After the samples have been scanned. If covered is not NULL, it gets the coverage of each step. */
Extent scan_extent(Scan *scan, uint32_t step, nsec_t *covered);
