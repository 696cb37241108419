/* Writes one part, giving up the detail that its layer does not keep.
 *
 * Data goes in lot by lot. A lot is some cgroups of one family: their stacks share a tree, and only one lot
 * is in memory at a time. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/store/tree.h"

/* The rows of one hour in a lot, unless a single cgroup has more. A query for one cgroup reads its lot's
 * tree. */
#define LOT_ROWS_MAX 150000

/* Bytes of working memory, to plan by. */
#define ROW_COST 64
#define NODE_COST 40

#define FOLD_MAX 4

typedef struct Lot {
        Trie trie;
        TABLE(Location) locations;
        TABLE(Task) tasks;
        TABLE(Row) rows;
        TABLE(Cell) cells;
} Lot;

typedef struct Builder {
        History *history;
        Part part;
        const NameId *names; /* The database's id for each of the input's, if they differ. */

        Directory directory;
        uint32_t n_blocks;
        Lot lot;

        /* The input's current tree and tasks, and what they became, plus one. */
        const Tree *tree;
        const Task *tasks;
        Numbers locations, task_indexes;
        Rows pending;
        Graft graft;
} Builder;

/* Gives the part its id. */
void builder_init(Builder *builder, History *history, Part part);
void builder_clear(Builder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

static inline bool layer_has_stacks(Layer layer) {
        return layer == LAYER_DETAIL || layer == LAYER_STACKS;
}

/* Rows go between a tree's begin and end, which a layer without stacks can do without, and after their
 * tasks. */
void builder_begin_tree(Builder *builder, const Tree *tree);
void builder_use_tasks(Builder *builder, const Task *tasks, size_t n);
void builder_add_row(Builder *builder, Row row, uint32_t family);
void builder_end_tree(Builder *builder);

void builder_add_cell(Builder *builder, Cell cell);

int builder_write_lot(Builder *builder, uint32_t family);
/* The part is then ready for part_add(). */
int builder_finish(Builder *builder);
