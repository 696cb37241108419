/* Makes coarser parts from finer ones. */
#include "daemon/store/builder.h"

#define ROLLED_RESOLUTION 10

/* What the inputs hold of one cgroup. */
typedef struct Member {
        NameId cgroup;
        uint32_t family, lot;
        uint64_t rows, cost;
} Member;

typedef struct Input {
        Part part;
        Directory entries;
        Ranking order; /* of the entries, by lot */
        size_t next;
} Input;

typedef struct Merger {
        History *history;
        VECTOR(Input) inputs;
        TABLE(Member) members;
        Numbers families; /* by lot */
} Merger;

static void merger_clear(Merger *merger) {
        VECTOR_FOREACH (input, &merger->inputs) {
                vector_clear(&input->entries);
                vector_clear(&input->order);
        }
        vector_clear(&merger->inputs);
        table_clear(&merger->members);
        vector_clear(&merger->families);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Merger, merger_clear)

static Member *member_of(Merger *merger, const Entry *entry) {
        return table_get(&merger->members, (&(Member){ entry->cgroup, entry->family }), sizeof(NameId));
}

/* A cgroup is taken to have as large a share of its tree as of that tree's rows. */
static void estimate_costs(const Directory *entries, Weights *ret) {
        vector_resize(ret, entries->n);
        for (size_t start = 0, end; start < entries->n; start = end) {
                uint64_t rows = 1;

                for (end = start; end < entries->n && entries->items[end].tree == entries->items[start].tree;
                     end++)
                        rows += entries->items[end].n_rows;
                for (size_t i = start; i < end; i++)
                        ret->items[i] = (uint64_t) entries->items[i].n_rows * ROW_COST +
                                        (uint64_t) entries->items[i].n_rows * entries->items[i].n_nodes /
                                                rows * NODE_COST;
        }
}

/* Returns 0, and leaves the part out, if some cgroup would then cost more memory than max_cost. */
static int add_input(Merger *merger, const Part *part, uint64_t max_cost) {
        g_auto(Directory) entries = {};
        g_auto(Weights) costs = {};

        int r = part_read_directory(&merger->history->reader, part, &entries);
        if (r < 0)
                return r;

        estimate_costs(&entries, &costs);
        for (size_t i = 0; i < entries.n && merger->inputs.n > 0; i++)
                if (member_of(merger, &entries.items[i])->cost + costs.items[i] > max_cost)
                        return 0;

        for (size_t i = 0; i < entries.n; i++) {
                Member *member = member_of(merger, &entries.items[i]);

                member->rows += entries.items[i].n_rows;
                member->cost += costs.items[i];
        }
        vector_push(&merger->inputs, (Input){ *part, entries });
        entries = (Directory){};
        return 1;
}

static void plan_lots(Merger *merger, Layer layer) {
        g_auto(Ranking) order = {};
        Member lot = {};

        for (uint32_t i = 0; i < merger->members.n; i++)
                vector_push(&order, (Ranked){ (uint64_t) merger->members.items[i].family << 32 |
                                                      merger->members.items[i].cgroup,
                                              i });
        ranking_sort(&order);

        merger->families.n = 0;
        VECTOR_FOREACH (ranked, &order) {
                Member *member = &merger->members.items[ranked->index];
                /* A summary's tree is small, and so is what each cgroup has in it. */
                uint64_t rows = layer == LAYER_STACKS ? 0 : member->rows;
                uint64_t cost = layer == LAYER_STACKS ? MIN(member->rows, 4096) * ROW_COST : member->cost;

                if (merger->families.n == 0 || member->family != lot.family ||
                    lot.rows + rows > LOT_ROWS_MAX || lot.cost + cost > merger->history->shelf->budget) {
                        lot = (Member){ .family = member->family };
                        vector_push(&merger->families, member->family);
                }
                member->lot = merger->families.n - 1;
                lot.rows += rows;
                lot.cost += cost;
        }

        VECTOR_FOREACH (input, &merger->inputs) {
                input->order.n = input->next = 0;
                for (uint32_t i = 0; i < input->entries.n; i++)
                        vector_push(&input->order,
                                    (Ranked){ member_of(merger, &input->entries.items[i])->lot, i });
                ranking_sort(&input->order);
        }
}

static int pour_entry(Builder *builder, const Part *part, const Entry *entry) {
        PartReader *reader = &builder->history->reader;
        bool has_cells = part->layer < LAYER_DETAIL;

        int r = has_cells ? part_read_cells(reader, part, entry) : part_read_samples(reader, part, entry);
        if (r < 0)
                return r;

        if (has_cells) {
                VECTOR_FOREACH (cell, &reader->cells)
                        builder_add_cell(builder, *cell);
                return 0;
        }

        builder_use_tasks(builder, reader->samples.tasks.items, reader->samples.tasks.n);
        VECTOR_FOREACH (row, &reader->samples.rows)
                builder_add_row(builder, *row, entry->family);
        return 0;
}

/* Gives the builder what an input has of a lot. */
static int pour_input(Builder *builder, Input *input, uint32_t lot) {
        PartReader *reader = &builder->history->reader;
        const Entry *tree = NULL;
        int r;

        for (; input->next < input->order.n && input->order.items[input->next].key == lot; input->next++) {
                const Entry *entry = &input->entries.items[input->order.items[input->next].index];

                if (layer_has_stacks(builder->part.layer) &&
                    (!tree || entry->tree != tree->tree || entry->n_nodes != tree->n_nodes)) {
                        if (tree)
                                builder_end_tree(builder);
                        if ((r = part_read_tree(reader, &input->part, entry)) < 0)
                                return r;
                        builder_begin_tree(builder, &reader->tree.tree);
                        tree = entry;
                }
                if ((r = pour_entry(builder, &input->part, entry)) < 0)
                        return r;
        }
        if (tree)
                builder_end_tree(builder);
        return 0;
}

/* Writes a part like the model from all the inputs, and appends it to the list. */
static int merge(Merger *merger, Part model, Parts *made) {
        g_auto(Builder) builder = {};
        int r;

        model.since = SECOND_MAX;
        model.until = 0;
        VECTOR_FOREACH (input, &merger->inputs) {
                model.since = MIN(model.since, second_floor(input->part.since, model.resolution));
                model.until = MAX(model.until, second_ceil(input->part.until, model.resolution));
        }

        builder_init(&builder, merger->history, model);
        plan_lots(merger, model.layer);
        for (uint32_t lot = 0; lot < merger->families.n; lot++) {
                VECTOR_FOREACH (input, &merger->inputs)
                        if ((r = pour_input(&builder, input, lot)) < 0)
                                return r;
                if ((r = builder_write_lot(&builder, merger->families.items[lot])) < 0 ||
                    (r = history_pause(merger->history)) < 0)
                        return r;
        }

        r = builder_finish(&builder);
        vector_push(made, builder.part);
        return r;
}

/* Merges parts of one kind into as few as memory allows. */
static int merge_alike(History *history, const Part *parts, size_t n, uint32_t batch, Parts *made) {
        Part model = {
                .batch = batch, .layer = parts->layer, .event = parts->event, .resolution = ROLLED_RESOLUTION
        };
        /* Cells come far more often than every ten seconds, so they shrink as they are merged. */
        uint64_t max_cost = model.layer == LAYER_DETAIL ? history->shelf->budget : UINT64_MAX;

        for (size_t next = 0; next < n;) {
                g_auto(Merger) merger = { history };
                int r = 0;

                while (next < n && (r = add_input(&merger, &parts[next], max_cost)) > 0)
                        next++;
                if (r < 0 || (r = merge(&merger, model, made)) < 0)
                        return r;
        }
        return 0;
}

/* From the parts of detail at the end of the list. */
static int summarise(History *history, size_t first, Parts *made) {
        g_auto(Merger) merger = { history };
        Part model = made->items[first];
        int r;

        FOREACH_ARRAY (part, made->items + first, made->n - first)
                if ((r = add_input(&merger, part, UINT64_MAX)) < 0)
                        return r;

        for (model.layer = LAYER_TOTALS; model.layer < LAYER_COUNT; model.layer++) {
                model.resolution = model.layer == LAYER_TOTALS ? ROLLED_RESOLUTION : SECONDS_PER_HOUR;
                if ((r = merge(&merger, model, made)) < 0)
                        return r;
        }
        return 0;
}

static int swap_parts(History *history, const Part *old, size_t n_old, const Parts *made) {
        int r;

        FOREACH_ARRAY (part, old, n_old)
                if ((r = part_remove(&history->database, part)) < 0)
                        return r;
        VECTOR_FOREACH (part, made)
                if ((r = part_add(&history->database, part)) < 0)
                        return r;
        return database_commit(&history->database);
}

static int kind_compare(const Part *x, const Part *y) {
        return CMP(x->layer, y->layer) ?: CMP(x->event, y->event);
}

static int part_compare(const void *a, const void *b) {
        return kind_compare(a, b) ?: CMP(((const Part *) a)->id, ((const Part *) b)->id);
}

int history_roll_up(History *history, Second hour) {
        g_auto(Parts) all = {}, fresh = {}, made = {};
        int r;

        if ((r = history_begin(history)) < 0 ||
            (r = parts_list(&history->database, hour, hour + SECONDS_PER_HOUR, &all)) < 0)
                return r;

        VECTOR_FOREACH (part, &all)
                if (part->batch == 0)
                        vector_push(&fresh, *part);
        if (fresh.n > 0)
                qsort(fresh.items, fresh.n, sizeof(Part), part_compare);

        uint32_t batch = history->next_part;
        for (size_t start = 0, end; start < fresh.n; start = end) {
                const Part *first = &fresh.items[start];
                size_t n_made = made.n;

                for (end = start; end < fresh.n && kind_compare(first, &fresh.items[end]) == 0;)
                        end++;
                if ((r = merge_alike(history, first, end - start, batch, &made)) < 0 ||
                    (first->layer == LAYER_DETAIL && (r = summarise(history, n_made, &made)) < 0))
                        return r;
        }
        return swap_parts(history, fresh.items, fresh.n, &made);
}

int history_fold(History *history, const Part *part) {
        g_auto(Merger) merger = { history };
        g_auto(Parts) made = {};
        Part model = *part;
        int r;

        model.fold++;
        if ((r = history_begin(history)) < 0 || (r = add_input(&merger, part, UINT64_MAX)) < 0 ||
            (r = merge(&merger, model, &made)) < 0)
                return r;
        return swap_parts(history, part, 1, &made);
}
