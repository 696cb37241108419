/* Groups, with their top processes and functions.
 *
 * The first pass finds those by their own samples. A second sums the totals of the chosen functions alone,
 * so stacks are never merged, and memory does not grow with their variety. */
#include "daemon/query/restraint.h"

/* Going through a head's nodes in order is this much faster than following a stack here and there. */
#define NODES_WORTH_A_ROW 32

#define CHOSEN_BITS 64

typedef struct FunctionSum {
        uint64_t key; /* the function's, which is a hash, XOR the group */
        uint32_t group;
        Amount self;
} FunctionSum;

typedef struct Winner {
        uint32_t group, chosen;
        uint32_t next; /* as in Podium */
        Amount self, total;
        uint64_t last_row; /* so that a recursive function counts once a stack */
} Winner;

/* One group's winners, by their chosen_bit(). */
typedef struct Podium {
        uint64_t bits;
        uint32_t first[CHOSEN_BITS]; /* an index plus one, or 0 */
} Podium;

/* A call of a chosen function, and the next such call outwards, or 0. */
typedef struct Link {
        uint32_t outer, chosen;
        uint64_t all; /* chosen_bit() of this one and those further out */
} Link;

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

/* Where a task's last row went. */
typedef struct Recent {
        uint32_t task_list, group, incarnation;
} Recent;

typedef struct Summary {
        Scan scan;
        TABLE(FunctionSum) functions;
        TABLE(Incarnation) incarnations;
        TABLE(ProcessSum) processes;
        VECTOR(Recent) recent; /* by task */

        VECTOR(Winner) winners;
        const uint32_t *places; /* of each group among those shown, from 1; 0 for the others */
        VECTOR(Podium) podiums; /* by place */
        TABLE(uint64_t) chosen; /* the winners' functions */
        Numbers chosen_at;      /* by location, an index into those plus two; 0 until known */
        VECTOR(Link) links;
        NodeMap innermost; /* link of each node */
        uint64_t n_rows, row_number;
} Summary;

static void summary_clear(Summary *summary) {
        scan_clear(&summary->scan);
        table_clear(&summary->functions);
        table_clear(&summary->incarnations);
        table_clear(&summary->processes);
        vector_clear(&summary->recent);
        vector_clear(&summary->winners);
        vector_clear(&summary->podiums);
        table_clear(&summary->chosen);
        vector_clear(&summary->chosen_at);
        vector_clear(&summary->links);
        node_map_clear(&summary->innermost);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Summary, summary_clear)
DEFINE_RESULT_FREE(Groups, groups_free)

static uint32_t meet_incarnation(Summary *summary, uint32_t group, const Task *task) {
        Scan *scan = &summary->scan;
        Incarnation wanted = { group, scan->source.number, *task };
        size_t n_before = summary->incarnations.n;

        task_forget(&wanted.task, DETAIL_THREAD);

        uint32_t index = table_intern(&summary->incarnations, &wanted, offsetof(Incarnation, amount));

        /* A packed head will be gone by the time that the winners are named. */
        if (summary->incarnations.n > n_before && scan->source.head)
                query_subject(scan->query, &scan->source, &wanted.task, 0);
        return index;
}

static void count_process(Summary *summary, uint32_t group, const Task *task, const Row *row) {
        if (task->missing & DETAIL_PROCESS || task->pid == ID_UNKNOWN)
                return;

        Recent *recent = &vector_extend(&summary->recent, row->task + 1)[row->task];
        if (recent->task_list != summary->scan.batch.task_list || recent->group != group)
                *recent = (Recent){ summary->scan.batch.task_list, group,
                                    meet_incarnation(summary, group, task) };
        amount_add(&summary->incarnations.items[recent->incarnation].amount, row_amount(row));
}

static uint64_t innermost_function(Scan *scan, uint32_t node) {
        uint64_t function = 0;

        for (; node != 0 && function == 0; node = scan->tree.nodes[node].parent)
                function = scan_function(scan, scan->tree.nodes[node].location);
        return function;
}

static void take_first(void *userdata, const Batch *batch) {
        Summary *summary = userdata;
        uint64_t keys[BATCH_ROWS];

        for (size_t i = 0; batch->counts && i < batch->n; i++)
                count_process(summary, batch->groups[i], &batch->tasks[batch->rows[i].task],
                              &batch->rows[i]);
        if (!batch->stacks)
                return;

        /* In loops of their own, these misses of the cache overlap. */
        for (size_t i = 0; i < batch->n; i++)
                __builtin_prefetch(&summary->scan.tree.nodes[batch->rows[i].stack]);
        for (size_t i = 0; i < batch->n; i++) {
                keys[i] = innermost_function(&summary->scan, batch->rows[i].stack) ^ batch->groups[i];
                table_prefetch(&summary->functions, &keys[i], sizeof(uint64_t));
        }
        for (size_t i = 0; i < batch->n; i++)
                if (keys[i] != batch->groups[i])
                        amount_add(&table_get(&summary->functions,
                                              (&(FunctionSum){ keys[i], batch->groups[i] }),
                                              sizeof(uint64_t))
                                            ->self,
                                   row_amount(&batch->rows[i]));
        summary->n_rows += batch->n;
}

/* Most calls of a chosen function are in a group that has not chosen it. */
static uint64_t chosen_bit(uint32_t chosen) {
        return UINT64_C(1) << chosen % CHOSEN_BITS;
}

static uint32_t find_chosen(Summary *summary, uint32_t location) {
        uint64_t function = scan_function(&summary->scan, location);
        uint32_t chosen = table_find(&summary->chosen, &function, sizeof(function));

        /* Only these are ever named. */
        if (chosen != NONE && table_find(&summary->scan.query->frames, &function, sizeof(function)) == NONE)
                scan_frame(&summary->scan, location);
        return chosen;
}

static inline uint32_t link_step(void *userdata, uint32_t outer, uint32_t node) {
        Summary *summary = userdata;
        uint32_t location = summary->scan.tree.nodes[node].location;
        uint32_t *known = &summary->chosen_at.items[location];

        if (G_UNLIKELY(*known == 0))
                *known = find_chosen(summary, location) + 2;
        if (*known - 2 == NONE)
                return outer;

        vector_push(&summary->links,
                    (Link){ outer, *known - 2, summary->links.items[outer].all | chosen_bit(*known - 2) });
        return summary->links.n - 1;
}

static void begin_second(void *userdata) {
        Summary *summary = userdata;
        const Scan *scan = &summary->scan;

        vector_zero(&summary->chosen_at, scan->tree.n_locations);
        vector_zero(&summary->links, 1);
        node_map_start(&summary->innermost, &scan->tree, 0);
        if (scan->source.head && summary->n_rows > scan->tree.n_nodes / NODES_WORTH_A_ROW)
                node_map_fill(&summary->innermost, scan->tree.n_nodes, link_step, summary);
}

static inline void count_call(Summary *summary, const Podium *podium, uint32_t chosen, const Row *row) {
        for (uint32_t next = podium->first[chosen % CHOSEN_BITS]; next != 0;) {
                Winner *winner = &summary->winners.items[next - 1];

                if (winner->chosen == chosen && winner->last_row != summary->row_number) {
                        amount_add(&winner->total, row_amount(row));
                        winner->last_row = summary->row_number;
                }
                next = winner->next;
        }
}

static void take_second(void *userdata, const Batch *batch) {
        Summary *summary = userdata;
        uint32_t innermost[BATCH_ROWS];

        for (size_t i = 0; i < batch->n; i++) {
                innermost[i] = node_map_get(&summary->innermost, batch->rows[i].stack, link_step, summary);
                __builtin_prefetch(&summary->links.items[innermost[i]]);
        }

        const Link *links = summary->links.items;
        for (size_t i = 0; i < batch->n; i++) {
                const Podium *podium = &summary->podiums.items[summary->places[batch->groups[i]]];

                summary->row_number++;
                for (const Link *link = &links[innermost[i]]; link->all & podium->bits;
                     link = &links[link->outer])
                        if (chosen_bit(link->chosen) & podium->bits)
                                count_call(summary, podium, link->chosen, &batch->rows[i]);
        }
}

/* Keeps the first `top` of each shown group and sorts them by group. groups points at the first item's. */
static void
keep_top(Ranking *order, const uint32_t *groups, size_t item_size, const Numbers *places, size_t top) {
        g_auto(Numbers) counts = {};
        size_t n = 0;

        ranking_sort(order);
        vector_zero(&counts, places->n);
        VECTOR_FOREACH (ranked, order) {
                uint32_t group = *(const uint32_t *) ((const char *) groups + ranked->index * item_size);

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
        if (order.n == 0)
                return;

        keep_top(&order, &summary->processes.items->group, sizeof(ProcessSum), places,
                 summary->scan.selection->top);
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

static void list_functions(Summary *summary, const Numbers *places, Group *groups, size_t n_groups) {
        Query *query = summary->scan.query;
        g_auto(Ranking) order = {};

        for (uint32_t i = 0; i < summary->functions.n; i++)
                vector_push(&order, (Ranked){ ~summary->functions.items[i].self.value, i });
        if (order.n == 0)
                return;

        keep_top(&order, &summary->functions.items->group, sizeof(FunctionSum), places,
                 summary->scan.selection->top);

        if (order.n == 0 || !query_may_take(query, n_groups * sizeof(Podium)))
                return;

        summary->places = places->items;
        vector_zero(&summary->podiums, n_groups + 1);
        VECTOR_FOREACH (ranked, &order) {
                const FunctionSum *sum = &summary->functions.items[ranked->index];
                Podium *podium = &summary->podiums.items[places->items[sum->group]];
                uint32_t chosen = table_intern(&summary->chosen, &(uint64_t){ sum->key ^ sum->group },
                                               sizeof(uint64_t));
                uint32_t *first = &podium->first[chosen % CHOSEN_BITS];

                vector_push(&summary->winners, (Winner){ sum->group, chosen, *first, sum->self });
                *first = summary->winners.n;
                podium->bits |= chosen_bit(chosen);
        }
        if (!scan_samples(&summary->scan, &(Sink){ take_second, begin_second, .stacks_only = true },
                          summary) ||
            !query_may_take(query, order.n * (sizeof(FunctionShare) + sizeof(Frame))))
                return;

        FunctionShare *share = arena_array(query->arena, FunctionShare, order.n);
        VECTOR_FOREACH (winner, &summary->winners) {
                uint32_t frame =
                        table_find(&query->frames, &summary->chosen.items[winner->chosen], sizeof(uint64_t));
                Group *group = &groups[places->items[winner->group] - 1];

                if (group->n_functions++ == 0)
                        group->functions = share;
                *share++ = (FunctionShare){ arena_copy(query->arena, &query->frames.items[frame],
                                                       sizeof(Frame)),
                                            winner->self, winner->total };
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
        list_functions(&summary, &places, result->groups, result->n_groups);
        result->extent = scan_extent(&summary.scan, 0, NULL);
        return query_deliver(&query, result, ret);
}
