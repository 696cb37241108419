#include "daemon/store/builder.h"

/* A summary keeps a node for this many samples, but no fewer than the minimum. Each fold keeps a third. */
#define SAMPLES_PER_NODE 64
#define SUMMARY_NODES_MIN 3000
#define FOLD_DIVISOR 3

#define DETAIL_BEYOND_PROGRAM (DETAIL_ALL & ~DETAIL_PROGRAM)

static void lot_clear(Lot *lot) {
        table_clear(&lot->trie);
        table_clear(&lot->locations);
        table_clear(&lot->tasks);
        table_clear(&lot->rows);
        table_clear(&lot->cells);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lot, lot_clear)

static void lot_reset(Lot *lot) {
        trie_reset(&lot->trie);
        table_reset(&lot->locations);
        table_reset(&lot->tasks);
        table_reset(&lot->rows);
        table_reset(&lot->cells);
}

static Tree lot_tree(const Lot *lot, bool folded) {
        return (Tree){ lot->locations.items, lot->locations.n, lot->trie.items, lot->trie.n, folded };
}

static NameId name_of(const Builder *builder, NameId id) {
        return builder->names ? builder->names[id] : id;
}

static uint32_t translate_location(void *userdata, uint32_t index) {
        Builder *builder = userdata;
        uint32_t *known = &builder->locations.items[index];

        if (*known == 0) {
                const Location *from = &builder->tree->locations[index];
                Location to = { name_of(builder, from->function), name_of(builder, from->module),
                                builder->part.layer == LAYER_DETAIL ? from->line : 0 };

                *known = table_intern(&builder->lot.locations, &to, sizeof(to)) + 1;
        }
        return *known - 1;
}

/* How many nodes or tasks a summary's lot may gather before it gives up rare ones. */
static size_t builder_room(const Builder *builder) {
        if (builder->part.layer == LAYER_DETAIL)
                return UINT32_MAX;
        return builder->history->shelf->budget / (ROW_COST + NODE_COST);
}

void builder_init(Builder *builder, History *history, Part part) {
        *builder = (Builder){ history, part };
        builder->part.id = history->next_part++;
        builder->part.bytes = 0;
        builder->graft = (Graft){ &builder->lot.trie, builder_room(builder), translate_location, builder };
        lot_reset(&builder->lot);
}

void builder_clear(Builder *builder) {
        vector_clear(&builder->directory);
        lot_clear(&builder->lot);
        vector_clear(&builder->locations);
        vector_clear(&builder->task_indexes);
        vector_clear(&builder->pending);
        graft_clear(&builder->graft);
}

void builder_begin_tree(Builder *builder, const Tree *tree) {
        builder->tree = tree;
        vector_zero(&builder->locations, tree->n_locations);
}

void builder_use_tasks(Builder *builder, const Task *tasks, size_t n) {
        builder->tasks = tasks;
        vector_zero(&builder->task_indexes, n);
}

/* The tasks of one program become one, which keeps the labels that they all have. */
static uint32_t merge_task(Lot *lot, const Task *task) {
        uint32_t index = table_intern(&lot->tasks, task, offsetof(Task, thread));
        Task *merged = &lot->tasks.items[index];
        bool same_process = merged->pid == task->pid && merged->started == task->started;

        task_forget(merged, task->missing | (same_process ? 0 : DETAIL_PROCESS) |
                                    (merged->thread == task->thread ? 0 : DETAIL_THREAD) |
                                    (merged->namespaces == task->namespaces ? 0 : DETAIL_NAMESPACES));
        return index;
}

static uint32_t add_task(Builder *builder, Task task, uint32_t family) {
        NameId *names[] = { &task.event, &task.cgroup, &task.program, &task.thread, &task.namespaces };
        Layer layer = builder->part.layer;
        Lot *lot = &builder->lot;

        FOREACH_ARRAY (name, names, G_N_ELEMENTS(names))
                **name = name_of(builder, **name);

        if (layer == LAYER_TOTALS)
                task_forget(&task, family & FAMILY_NAMELESS ? DETAIL_BEYOND_PROGRAM : DETAIL_ALL);
        else if (layer != LAYER_DETAIL)
                task_forget(&task, DETAIL_CPU);

        /* A storm of processes, or of programs. */
        size_t crowd = MAX(lot->tasks.n, layer == LAYER_TOTALS ? lot->rows.n : 0),
               room = builder_room(builder);
        if (crowd > room &&
            (layer == LAYER_STACKS || table_find(&lot->tasks, &task, sizeof(task)) == NONE)) {
                task_forget(&task, crowd > room + room / 2 ? DETAIL_ALL : DETAIL_BEYOND_PROGRAM);
                builder->part.fold = MAX(builder->part.fold, 1);
        }

        return layer == LAYER_STACKS ? merge_task(lot, &task) :
                                       table_intern(&lot->tasks, &task, sizeof(task));
}

static void merge_row(Lot *lot, const Row *row) {
        Row *merged =
                table_get(&lot->rows, (&(Row){ row->time, row->task, row->stack, row->cpu }), ROW_KEY_SIZE);

        merged->samples += row->samples;
        merged->kernel_samples += row->kernel_samples;
        merged->value += row->value;
}

void builder_add_row(Builder *builder, Row row, uint32_t family) {
        uint32_t *task = &builder->task_indexes.items[row.task];

        if (*task == 0)
                *task = add_task(builder, builder->tasks[row.task], family) + 1;

        row.task = *task - 1;
        row.time = second_floor(row.time, builder->part.resolution);
        if (builder->part.layer != LAYER_DETAIL)
                row.cpu = 0;

        if (layer_has_stacks(builder->part.layer))
                vector_push(&builder->pending, row);
        else {
                row.stack = 0;
                merge_row(&builder->lot, &row);
        }
}

void builder_end_tree(Builder *builder) {
        uint64_t *weights = graft_start(&builder->graft, builder->tree);

        if (weights)
                VECTOR_FOREACH (row, &builder->pending)
                        weights[row->stack] += row->samples;
        graft_weigh(&builder->graft);
        graft_aim(&builder->graft, 0);

        VECTOR_FOREACH (row, &builder->pending) {
                row->stack = graft_stack(&builder->graft, row->stack);
                merge_row(&builder->lot, row);
        }
        builder->pending.n = 0;
}

void builder_add_cell(Builder *builder, Cell cell) {
        Cell key = { cell.kind,
                     name_of(builder, cell.event),
                     name_of(builder, cell.cgroup),
                     cell.cpu,
                     cell.flags,
                     second_floor(cell.time, builder->part.resolution) };
        Cell *merged = table_get(&builder->lot.cells, &key, CELL_KEY_SIZE);

        for (size_t i = 0; i < G_N_ELEMENTS(cell.figures); i++)
                merged->figures[i] += cell.figures[i];
        if (cell.kind == CELL_USAGE)
                merged->limit_millicores = cell.limit_millicores;
}

/* Builds the lot again without its rarest stacks and tasks. */
static void fold_lot(Builder *builder, uint32_t family) {
        g_auto(Lot) old = builder->lot;
        g_auto(Weights) stacks = {}, tasks = {};
        g_auto(Numbers) kept = {};
        Tree tree = lot_tree(&old, false);
        unsigned fold = builder->part.fold;

        vector_zero(&stacks, tree.n_nodes);
        vector_zero(&tasks, old.tasks.n);
        VECTOR_FOREACH (row, &old.rows) {
                stacks.items[row->stack] += row->samples;
                tasks.items[row->task] += row->samples;
        }
        tree_sum_weights(tree.nodes, tree.n_nodes, stacks.items);

        size_t quota = MAX(stacks.items[0] / SAMPLES_PER_NODE, SUMMARY_NODES_MIN), few_samples = 1;
        for (unsigned i = 0; i < fold; i++) {
                quota /= FOLD_DIVISOR;
                few_samples *= 8;
        }
        tree_prune(tree.nodes, tree.n_nodes, stacks.items, quota, &kept);
        builder->graft.folded |= tree.n_nodes - 1 > quota;

        for (size_t i = 0; i < old.tasks.n; i++)
                if (tasks.items[i] < few_samples)
                        task_forget(&old.tasks.items[i],
                                    tasks.items[i] < few_samples / 512 ? DETAIL_ALL : DETAIL_BEYOND_PROGRAM);

        builder->lot = (Lot){};
        lot_reset(&builder->lot);
        builder_begin_tree(builder, &tree);
        builder_use_tasks(builder, old.tasks.items, old.tasks.n);
        VECTOR_FOREACH (row, &old.rows) {
                row->stack = kept.items[row->stack];
                builder_add_row(builder, *row, family);
        }
        builder_end_tree(builder);
        builder->tree = NULL;
}

static int write_block(Builder *builder, Span bytes) {
        return part_add_block(&builder->history->database, &builder->part, ++builder->n_blocks, bytes);
}

static int write_entry(Builder *builder, Entry entry, Span bytes) {
        entry.block = builder->n_blocks + 1;
        vector_push(&builder->directory, entry);
        return write_block(builder, bytes);
}

/* The length of the run that starts there and has one upper half of the key. */
static size_t ranked_run(const Ranking *order, size_t start) {
        size_t end = start + 1;

        while (end < order->n && order->items[end].key >> 32 == order->items[start].key >> 32)
                end++;
        return end - start;
}

static int write_rows(Builder *builder, Entry entry, const uint32_t *stacks) {
        Lot *lot = &builder->lot;
        g_auto(SampleBlock) block = {};
        g_auto(Ranking) order = {};
        g_auto(Numbers) tasks = {};

        vector_resize(&order, lot->rows.n);
        for (uint32_t i = 0; i < lot->rows.n; i++)
                order.items[i] = (Ranked){ lot->rows.items[i].time, i };
        ranking_sort(&order);
        VECTOR_FOREACH (ranked, &order) {
                const Row *row = &lot->rows.items[ranked->index];

                ranked->key = (uint64_t) lot->tasks.items[row->task].cgroup << 32 | stacks[row->stack];
        }
        ranking_sort(&order);

        /* Tasks keep the order in which they came, which is about that of their pids. */
        g_auto(Ranking) by_cgroup = {};
        for (uint32_t i = 0; i < lot->tasks.n; i++)
                vector_push(&by_cgroup, (Ranked){ (uint64_t) lot->tasks.items[i].cgroup << 32, i });
        ranking_sort(&by_cgroup);
        vector_resize(&tasks, lot->tasks.n);

        for (size_t first_row = 0, first_task = 0; first_row < order.n;
             first_row += block.rows.n, first_task += block.tasks.n) {
                block.tasks.n = block.rows.n = 0;
                FOREACH_ARRAY (ranked, by_cgroup.items + first_task, ranked_run(&by_cgroup, first_task)) {
                        tasks.items[ranked->index] = block.tasks.n;
                        vector_push(&block.tasks, lot->tasks.items[ranked->index]);
                }
                FOREACH_ARRAY (ranked, order.items + first_row, ranked_run(&order, first_row)) {
                        Row row = lot->rows.items[ranked->index];

                        row.stack = stacks[row.stack];
                        row.task = tasks.items[row.task];
                        vector_push(&block.rows, row);
                }

                entry.cgroup = order.items[first_row].key >> 32;
                entry.n_rows = block.rows.n;
                int r = write_entry(builder, entry, sample_block_encode(&builder->history->encoder, &block));
                if (r < 0)
                        return r;
        }
        return 0;
}

static int write_samples(Builder *builder, uint32_t family) {
        Entry entry = { .family = family, .n_nodes = 1 };
        Layer layer = builder->part.layer;
        g_auto(Numbers) stacks = {};

        if (layer == LAYER_STACKS || (layer == LAYER_LABELS && builder->part.fold > 0))
                fold_lot(builder, family);

        /* Nothing more is looked up, and the encoders need the memory. */
        vector_clear(&builder->lot.trie.slots);
        vector_clear(&builder->lot.rows.slots);

        vector_zero(&stacks, 1);
        if (layer_has_stacks(layer)) {
                Tree tree = lot_tree(&builder->lot, builder->graft.folded);

                int r = write_block(builder, tree_block_encode(&builder->history->encoder, &tree, &stacks));
                if (r < 0)
                        return r;
                entry.tree = builder->n_blocks;
                entry.n_nodes = tree.n_nodes;
        }
        return write_rows(builder, entry, stacks.items);
}

static int write_cells(Builder *builder, uint32_t family) {
        const Cell *cells = builder->lot.cells.items;
        g_auto(Ranking) order = {};
        g_auto(Cells) block = {};

        for (uint32_t i = 0; i < builder->lot.cells.n; i++)
                vector_push(&order, (Ranked){ (uint64_t) cells[i].cpu << 40 |
                                                      (uint64_t) cells[i].flags << 32 | cells[i].time,
                                              i });
        ranking_sort(&order);
        VECTOR_FOREACH (ranked, &order)
                ranked->key = (uint64_t) cells[ranked->index].cgroup << 32 | cells[ranked->index].event;
        ranking_sort(&order);

        for (size_t first = 0; first < order.n; first += block.n) {
                block.n = 0;
                FOREACH_ARRAY (ranked, order.items + first, ranked_run(&order, first))
                        vector_push(&block, cells[ranked->index]);

                Entry entry = { order.items[first].key >> 32, family, .n_rows = block.n, .n_nodes = 1 };
                int r = write_entry(builder, entry,
                                    cell_block_encode(&builder->history->encoder, block.items, block.n));
                if (r < 0)
                        return r;
        }
        return 0;
}

int builder_write_lot(Builder *builder, uint32_t family) {
        int r = builder->lot.rows.n > 0 ? write_samples(builder, family) : write_cells(builder, family);

        lot_reset(&builder->lot);
        builder->graft.folded = false;
        return r;
}

int builder_finish(Builder *builder) {
        return part_add_block(&builder->history->database, &builder->part, DIRECTORY_BLOCK,
                              directory_encode(&builder->history->encoder, &builder->directory));
}
