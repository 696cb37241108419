#include "daemon/query/scan.h"
#include "daemon/query/filter.h"
#include "daemon/store/journal.h"

/* Stands for the verdict on a task of another event. */
#define OTHER_EVENT NONE

static bool find_unit(Scan *scan) {
        const char *event = scan->selection->event;
        Query *query = scan->query;

        if (g_str_equal(event, "cpu") || !scan->needs.samples) {
                scan->unit = "nanoseconds";
                return true;
        }

        g_autoptr(GArray) events = query_list_events(query->snapshot.shelf);
        g_autoptr(GString) known = g_string_new(NULL);
        FOREACH_ARRAY (info, (EventInfo *) events->data, events->len) {
                if (g_str_equal(info->name, event))
                        scan->unit = arena_string(query->arena, info->unit);
                g_string_append_printf(known, "%s%s", known->len > 0 ? ", " : "", info->name);
        }
        if (!scan->unit && query->failure == 0)
                query_note(query,
                           error_set(query->error, EINVAL, "unknown event \"%.100s\"; the events are %s",
                                     event, known->str));
        return query->failure == 0;
}

bool scan_init(Scan *scan, Query *query, const Selection *selection, const char *fallback, Needs needs) {
        scan->query = query;
        scan->selection = selection;
        query->lines = selection->lines;
        query->plumbing = selection->plumbing;

        grouping_init(&scan->grouping, query, selection, fallback);
        needs.detail = scan->grouping.needs;
        needs.stacks |= needs.samples && selection->filter->focus;
        scan->needs = needs;

        if (query->failure == 0 && needs.stacks && selection->totals_only)
                query_note(query, error_set(query->error, EACCES, "this would reveal functions"));
        if (query->failure == 0 && selection->from >= selection->until)
                query_note(query, error_set(query->error, EINVAL, "from must be before until"));
        if (query->failure == 0 && find_unit(scan))
                plan_make(&scan->plan, query, selection, &needs);
        return query->failure == 0;
}

void scan_clear(Scan *scan) {
        grouping_clear(&scan->grouping);
        plan_clear(&scan->plan);
        vector_clear(&scan->frames);
        vector_clear(&scan->verdicts);
        vector_clear(&scan->focus);
        node_map_clear(&scan->focused);
}

typedef struct Pass {
        Scan *scan;
        const Sink *sink;
        void *userdata;
} Pass;

static void begin_tree(const Pass *pass, Tree tree) {
        Scan *scan = pass->scan;

        scan->tree = tree;
        scan->folded |= tree.folded;
        vector_zero(&scan->frames, tree.n_locations);
        if (scan->selection->filter->focus)
                node_map_start(&scan->focused, &scan->tree, false);
        if (pass->sink->begin_tree)
                pass->sink->begin_tree(pass->userdata);
}

static void end_tree(const Pass *pass) {
        if (pass->sink->end_tree && pass->scan->query->failure == 0)
                pass->sink->end_tree(pass->userdata);
}

static uint32_t focus_step(void *userdata, uint32_t focused, uint32_t node) {
        Scan *scan = userdata;
        Query *query = scan->query;

        if (focused)
                return true;

        uint32_t frame = scan_frame(scan, scan->tree.nodes[node].location);
        if (frame == NONE)
                return false;

        uint8_t *known = &vector_extend(&scan->focus, frame + 1)[frame];
        if (*known == 0 && query_may_go_on(query)) {
                int truth = filter_test_focus(scan->selection->filter, query->frames.items[frame].name,
                                              query->error);

                if (query_note(query, truth))
                        *known = truth + 1;
        }
        return *known == TRUTH_YES + 1;
}

static uint32_t judge_task(Scan *scan, uint32_t index, uint32_t cpu) {
        const Task *task = &scan->batch.tasks[index];
        uint32_t *known = &scan->verdicts.items[index];

        if (*known == 0 && scan->source.head &&
            !g_str_equal(query_event_name(scan->query, &scan->source, task->event, NULL),
                         scan->selection->event))
                *known = OTHER_EVENT + 2;
        else if (*known != OTHER_EVENT + 2)
                *known = grouping_judge(&scan->grouping, &scan->source, task, cpu) + 2;
        return *known - 2;
}

static void flush(const Pass *pass) {
        Scan *scan = pass->scan;

        if (scan->batch.n > 0 && query_may_go_on(scan->query) && pass->sink->take)
                pass->sink->take(pass->userdata, &scan->batch);
        scan->batch.n = 0;
}

static inline __attribute__((always_inline)) void offer(const Pass *pass, const Row *row) {
        Scan *scan = pass->scan;
        Batch *batch = &scan->batch;

        if (row->time < scan->plan.since || row->time >= scan->plan.until)
                return;

        uint32_t index = scan->verdicts.items[row->task] - 2;
        if (G_UNLIKELY(index == 0u - 2 || (scan->grouping.reads & DETAIL_CPU)))
                index = judge_task(scan, row->task, row->cpu);
        if (index == OTHER_EVENT)
                return;

        Verdict *verdict = &scan->grouping.verdicts.items[index];
        if (verdict->group == NONE && !verdict->uncertain)
                return;

        bool counts = batch->counts && scan->passes == 0;
        if (scan->selection->filter->focus) {
                scan->unfocusable += counts && !batch->stacks ? row->samples : 0;
                if (!batch->stacks || !node_map_get(&scan->focused, row->stack, focus_step, scan))
                        return;
        }

        if (counts)
                amount_add(&verdict->amount, row_amount(row));
        else if (!batch->counts)
                scan->stacks_unattributed |= verdict->uncertain;
        if (verdict->group == NONE)
                return;

        batch->rows[batch->n] = *row;
        batch->groups[batch->n] = verdict->group;
        if (++batch->n == BATCH_ROWS)
                flush(pass);
}

static void begin_rows(Scan *scan, const Task *tasks, size_t n_tasks) {
        scan->batch.tasks = tasks;
        scan->batch.task_list++;
        vector_zero(&scan->verdicts, n_tasks);
}

static void scan_block(const Pass *pass, const Part *part, const Entry *entry) {
        Query *query = pass->scan->query;
        const SampleBlock *block = &query->reader.samples;

        if (!query_may_go_on(query) ||
            !query_note_read(query, part_read_samples(&query->reader, part, entry)))
                return;

        begin_rows(pass->scan, block->tasks.items, block->tasks.n);
        VECTOR_FOREACH (row, &block->rows)
                offer(pass, row);
        flush(pass);
}

static void scan_item(const Pass *pass, const PlanItem *item) {
        Scan *scan = pass->scan;
        Query *query = scan->query;
        const Entry *entry = item->entries.items, *end = entry + item->entries.n;

        scan->source = (Source){};
        scan->batch.counts = item->counts;
        scan->batch.stacks = item->stacks;

        while (entry < end && query_may_go_on(query)) {
                const Entry *first = entry;

                if (item->stacks) {
                        if (!query_note_read(query, part_read_tree(&query->reader, &item->part, first)))
                                return;
                        begin_tree(pass, query->reader.tree.tree);
                }
                for (; entry < end && entry->tree == first->tree && entry->n_nodes == first->n_nodes;
                     entry++)
                        scan_block(pass, &item->part, entry);
                if (item->stacks)
                        end_tree(pass);
        }
}

static bool plan_overlaps(const Plan *plan, Second since, Second until) {
        return since < plan->until && until > plan->since;
}

/* Makes a head the scan's source, if it has anything in the range. The last one has its open cells too. */
static bool enter_head(Scan *scan, size_t i, HeadView *ret) {
        const HeadViews *heads = &scan->query->snapshot.heads;
        const HeadSize *size = &heads->items[i].size;

        if (!query_may_go_on(scan->query) ||
            (i + 1 < heads->n && !plan_overlaps(&scan->plan, size->since, size->until)))
                return false;

        *ret = journal_unpack(&heads->items[i]);
        scan->source = (Source){ i + 1, ret->head };
        return true;
}

static void scan_head(const Pass *pass, const HeadView *view) {
        Scan *scan = pass->scan;

        if (!plan_overlaps(&scan->plan, view->size.since, view->size.until))
                return;

        size_t n_ticks;
        const Tick *ticks = head_view_ticks(view, scan->plan.since, scan->plan.until, &n_ticks);

        scan->batch.counts = true;
        scan->batch.stacks = scan->needs.stacks;
        if (scan->needs.stacks)
                begin_tree(pass, head_view_tree(view));

        begin_rows(scan, view->head->tasks, view->size.tasks);
        FOREACH_ARRAY (tick, ticks, n_ticks) {
                Row row = tick_to_row(tick);

                offer(pass, &row);
        }
        flush(pass);

        if (scan->needs.stacks)
                end_tree(pass);
}

bool scan_samples(Scan *scan, const Sink *sink, void *userdata) {
        Pass pass = { scan, sink ?: &(Sink){}, userdata };

        VECTOR_FOREACH (item, &scan->plan.items)
                if (plan_overlaps(&scan->plan, item->part.since, item->part.until) &&
                    (item->stacks || !pass.sink->stacks_only || scan->passes == 0))
                        scan_item(&pass, item);

        for (size_t i = 0; i < scan->query->snapshot.heads.n; i++) {
                g_auto(HeadView) view = {};

                if (enter_head(scan, i, &view))
                        scan_head(&pass, &view);
        }

        scan->passes++;
        return query_may_go_on(scan->query);
}

typedef struct CellPass {
        Scan *scan;
        CellKind kind;
        const CellSink *sink;
        void *userdata;
} CellPass;

static bool wants_cgroup(const CellPass *pass, NameId cgroup) {
        return pass->sink->wants ? pass->sink->wants(pass->userdata, cgroup) : cgroup == 0;
}

static void offer_cells(const CellPass *pass, const Cell *cells, size_t n) {
        const Plan *plan = &pass->scan->plan;
        bool in_memory = pass->scan->source.head;

        FOREACH_ARRAY (cell, cells, n)
                if (cell->kind == pass->kind && cell->time >= plan->since && cell->time < plan->until &&
                    (!in_memory || wants_cgroup(pass, cell->cgroup)))
                        pass->sink->take(pass->userdata, cell);
}

static void scan_cell_part(const CellPass *pass, const Part *part) {
        Query *query = pass->scan->query;
        g_auto(Directory) entries = {};

        pass->scan->source = (Source){};
        if (!query_may_go_on(query) ||
            !query_note_read(query, part_read_directory(&query->reader, part, &entries)))
                return;

        VECTOR_FOREACH (entry, &entries)
                if (wants_cgroup(pass, entry->cgroup) && query_may_go_on(query) &&
                    query_note_read(query, part_read_cells(&query->reader, part, entry)))
                        offer_cells(pass, query->reader.cells.items, query->reader.cells.n);
}

bool scan_cells(Scan *scan, CellKind kind, const CellSink *sink, void *userdata) {
        const Snapshot *snapshot = &scan->query->snapshot;
        CellPass pass = { scan, kind, sink, userdata };

        VECTOR_FOREACH (part, &scan->plan.cell_parts)
                if (part->layer == (Layer) kind)
                        scan_cell_part(&pass, part);

        for (size_t i = 0; i < snapshot->heads.n; i++) {
                g_auto(HeadView) view = {};

                if (!enter_head(scan, i, &view))
                        continue;

                offer_cells(&pass, view.head->cells, view.size.cells);
                if (i + 1 == snapshot->heads.n)
                        offer_cells(&pass, snapshot->open_cells.items, snapshot->open_cells.n);
        }
        return query_may_go_on(scan->query);
}
