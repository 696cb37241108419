/* Groups, with their top processes and functions.
 *
 * The first pass finds those by their own samples. A second sums the totals of the chosen functions alone,
 * so stacks are never merged, and memory does not grow with their variety. */
#include "daemon/query/restraint.h"

typedef struct FunctionSum {
        uint32_t group, frame;
        Amount self, total;
        uint64_t last_row; /* so that a recursive function counts once a stack */
} FunctionSum;

typedef struct ProcessSum {
        uint32_t group, pid;
        nsec_t started;
        Amount amount;
        const struct Incarnation *busiest;
} ProcessSum;

/* A process between two changes of its labels, such as an exec. */
typedef struct Incarnation {
        uint32_t group, source;
        Task task;
        Amount amount;
} Incarnation;

typedef struct Summary {
        Scan scan;
        TABLE(FunctionSum) functions;
        TABLE(Incarnation) incarnations;
        TABLE(ProcessSum) processes;
        Bytes chosen_frames;
        NodeMap nearest; /* node at or above each that has a chosen frame */
        uint64_t n_rows;
} Summary;

static void summary_clear(Summary *summary) {
        scan_clear(&summary->scan);
        table_clear(&summary->functions);
        table_clear(&summary->incarnations);
        table_clear(&summary->processes);
        vector_clear(&summary->chosen_frames);
        node_map_clear(&summary->nearest);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Summary, summary_clear)
DEFINE_RESULT_FREE(Groups, groups_free)

static void count_process(Summary *summary, uint32_t group, const Task *task, const Row *row) {
        Scan *scan = &summary->scan;
        Incarnation wanted = { group, scan->source.number, *task };
        size_t n_before = summary->incarnations.n;

        if (task->missing & DETAIL_PROCESS || task->pid == ID_UNKNOWN)
                return;

        task_forget(&wanted.task, DETAIL_THREAD);
        amount_add(&table_get(&summary->incarnations, &wanted, offsetof(Incarnation, amount))->amount,
                   row_amount(row));

        /* A packed head will be gone by the time that the winners are named. */
        if (summary->incarnations.n > n_before && scan->source.head)
                query_subject(scan->query, &scan->source, &wanted.task, 0);
}

static void count_self(Summary *summary, uint32_t group, const Row *row) {
        Scan *scan = &summary->scan;
        FunctionSum wanted = { group, NONE };

        for (uint32_t node = row->stack; node != 0 && wanted.frame == NONE;
             node = scan->tree.nodes[node].parent)
                wanted.frame = scan_frame(scan, scan->tree.nodes[node].location);
        if (wanted.frame != NONE)
                amount_add(&table_get(&summary->functions, &wanted, offsetof(FunctionSum, self))->self,
                           row_amount(row));
}

static void take_first(void *userdata, const Batch *batch) {
        for (size_t i = 0; i < batch->n; i++) {
                const Row *row = &batch->rows[i];

                if (batch->counts)
                        count_process(userdata, batch->groups[i], &batch->tasks[row->task], row);
                if (batch->stacks)
                        count_self(userdata, batch->groups[i], row);
        }
}

static void begin_second(void *userdata) {
        Summary *summary = userdata;

        node_map_start(&summary->nearest, &summary->scan.tree, 0);
}

static inline uint32_t nearest_step(void *userdata, uint32_t above, uint32_t node) {
        Summary *summary = userdata;
        uint32_t frame = scan_frame(&summary->scan, summary->scan.tree.nodes[node].location);

        return frame < summary->chosen_frames.n && summary->chosen_frames.items[frame] ? node : above;
}

static void take_second(void *userdata, const Batch *batch) {
        Summary *summary = userdata;
        const Node *nodes = summary->scan.tree.nodes;

        for (size_t i = 0; i < batch->n; i++) {
                const Row *row = &batch->rows[i];

                summary->n_rows++;
                for (uint32_t node = row->stack;
                     (node = node_map_get(&summary->nearest, node, nearest_step, summary));
                     node = nodes[node].parent) {
                        FunctionSum wanted = { batch->groups[i],
                                               scan_frame(&summary->scan, nodes[node].location) };
                        uint32_t index =
                                table_find(&summary->functions, &wanted, offsetof(FunctionSum, self));
                        FunctionSum *sum = index == NONE ? &wanted : &summary->functions.items[index];

                        if (sum->last_row != summary->n_rows)
                                amount_add(&sum->total, row_amount(row));
                        sum->last_row = summary->n_rows;
                }
        }
}

/* Keeps the first `top` of each shown group among items that start with their group, and sorts them by
 * group. */
static void
keep_top(Ranking *order, const void *items, size_t item_size, const Numbers *places, size_t top) {
        g_auto(Numbers) counts = {};
        size_t n = 0;

        ranking_sort(order);
        vector_zero(&counts, places->n);
        VECTOR_FOREACH (ranked, order) {
                uint32_t group = *(const uint32_t *) ((const char *) items + ranked->index * item_size);

                if (places->items[group] != 0 && counts.items[group]++ < top)
                        order->items[n++] = (Ranked){ places->items[group] - 1, ranked->index };
        }
        order->n = n;
        ranking_sort(order);
}

static void list_processes(Summary *summary, const Numbers *places, Group *groups) {
        Query *query = summary->scan.query;
        g_auto(Ranking) order = {};

        VECTOR_FOREACH (incarnation, &summary->incarnations) {
                ProcessSum wanted = { incarnation->group, incarnation->task.pid, incarnation->task.started };
                ProcessSum *sum = table_get(&summary->processes, &wanted, offsetof(ProcessSum, amount));

                amount_add(&sum->amount, incarnation->amount);
                if (!sum->busiest || incarnation->amount.samples >= sum->busiest->amount.samples)
                        sum->busiest = incarnation;
        }
        for (uint32_t i = 0; i < summary->processes.n; i++)
                vector_push(&order, (Ranked){ ~summary->processes.items[i].amount.value, i });
        keep_top(&order, summary->processes.items, sizeof(ProcessSum), places, summary->scan.selection->top);
        if (!query_may_take(query, order.n * (sizeof(ProcessShare) + sizeof(TaskLabels))))
                return;

        ProcessShare *share = arena_array(query->arena, ProcessShare, order.n);
        VECTOR_FOREACH (ranked, &order) {
                const ProcessSum *sum = &summary->processes.items[ranked->index];
                Subject subject =
                        query_subject(query, &(Source){ sum->busiest->source }, &sum->busiest->task, 0);
                Group *group = &groups[ranked->key];

                if (group->n_processes++ == 0)
                        group->processes = share;
                *share++ = (ProcessShare){ arena_copy(query->arena, &subject.task, sizeof(TaskLabels)),
                                           sum->amount };
        }
}

static void list_functions(Summary *summary, const Numbers *places, Group *groups) {
        Query *query = summary->scan.query;
        g_auto(Ranking) order = {};

        for (uint32_t i = 0; i < summary->functions.n; i++)
                vector_push(&order, (Ranked){ ~summary->functions.items[i].self.value, i });
        keep_top(&order, summary->functions.items, sizeof(FunctionSum), places,
                 summary->scan.selection->top);

        vector_zero(&summary->chosen_frames, query->frames.n);
        VECTOR_FOREACH (ranked, &order)
                summary->chosen_frames.items[summary->functions.items[ranked->index].frame] = true;
        if (order.n == 0 ||
            !scan_samples(&summary->scan, &(Sink){ take_second, begin_second, .stacks_only = true },
                          summary) ||
            !query_may_take(query, order.n * (sizeof(FunctionShare) + sizeof(Frame))))
                return;

        FunctionShare *share = arena_array(query->arena, FunctionShare, order.n);
        VECTOR_FOREACH (ranked, &order) {
                const FunctionSum *sum = &summary->functions.items[ranked->index];
                Group *group = &groups[ranked->key];

                if (group->n_functions++ == 0)
                        group->functions = share;
                *share++ = (FunctionShare){ arena_copy(query->arena, &query->frames.items[sum->frame],
                                                       sizeof(Frame)),
                                            sum->self, sum->total };
        }
}

static void list_groups(Scan *scan, const Ranking *ranking, Groups *result, Numbers *ret_places) {
        Query *query = scan->query;
        size_t n = MIN(ranking->n, scan->selection->limit);
        Restraint **restraints = restraints_gather(scan, ranking, n, scan->plan.until - scan->plan.since, 1);

        result->groups = arena_array(query->arena, Group, n);
        result->n_groups = n;
        result->n_other = ranking->n - n;
        vector_zero(ret_places, scan->grouping.groups.n);

        for (size_t i = 0; i < ranking->n && query_may_go_on(query); i++) {
                uint32_t index = ranking->items[i].index;
                Amount amount = scan->grouping.groups.items[index].amount;

                if (i >= n) {
                        amount_add(&result->other, amount);
                        continue;
                }
                ret_places->items[index] = i + 1;
                result->groups[i] = (Group){ grouping_labels(&scan->grouping, index), amount,
                                             restraints[i] ? *restraints[i] : RESTRAINT_UNKNOWN };
        }
}

int query_groups(Store *store, const Selection *selection, Groups **ret, Error *error) {
        Needs needs = { .samples = true, .processes = selection->top > 0 };
        g_auto(Query) query = {};
        g_auto(Summary) summary = {};
        g_auto(Ranking) ranking = {};
        g_auto(Numbers) places = {};

        query_begin(&query, store, error);
        query.identity = FRAMES_BY_FILE;
        needs.stacks = needs.processes && !selection->totals_only;
        if (!scan_init(&summary.scan, &query, selection, "cgroup", needs) ||
            !scan_samples(&summary.scan, needs.processes ? &(Sink){ take_first } : NULL, &summary))
                return query.failure;

        Groups *result = arena_array(query.arena, Groups, 1);
        grouping_rank(&summary.scan.grouping, &ranking);
        list_groups(&summary.scan, &ranking, result, &places);
        list_processes(&summary, &places, result->groups);
        list_functions(&summary, &places, result->groups);
        result->extent = scan_extent(&summary.scan, 0, NULL);
        return query_deliver(&query, result, ret);
}
