#include "daemon/query/filter.h"
#include "daemon/query/scan.h"

#define CGROUP_LABELS (LABEL_BIT(LABEL_OF_HOST) - LABEL_BIT(LABEL_CGROUP))

typedef struct Sum {
        uint32_t group, event;
        CounterSum sum;
} Sum;

typedef struct Adder {
        Scan scan;
        bool by_cgroup;
        GPtrArray *events; /* names, in the arena */
        TABLE(Sum) sums;

        /* Cells come in runs, which are looked up once. */
        Cell run;
        uint32_t run_source, run_verdict, run_sum;
} Adder;

static void adder_clear(Adder *adder) {
        scan_clear(&adder->scan);
        table_clear(&adder->sums);
        g_clear_pointer(&adder->events, g_ptr_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Adder, adder_clear)
DEFINE_RESULT_FREE(Counters, counters_free)

static uint32_t judge(Adder *adder, NameId cgroup, uint32_t cpu) {
        Task task = { .cgroup = cgroup, .missing = DETAIL_ALL & ~(adder->by_cgroup ? 0 : DETAIL_CPU) };

        return grouping_judge(&adder->scan.grouping, &adder->scan.source, &task, cpu);
}

static bool wants_cgroup(void *userdata, NameId cgroup) {
        Adder *adder = userdata;

        if (!adder->by_cgroup || cgroup == 0)
                return adder->by_cgroup == (cgroup != 0);

        uint32_t verdict = judge(adder, cgroup, 0);
        return adder->scan.grouping.verdicts.items[verdict].group != NONE;
}

static void start_run(Adder *adder, const Cell *cell) {
        Scan *scan = &adder->scan;
        const char *name = query_event_name(scan->query, &scan->source, cell->event, NULL);
        const char *wanted = scan->selection->event;
        unsigned event;

        adder->run = *cell;
        adder->run_source = scan->source.number;
        adder->run_verdict = judge(adder, cell->cgroup, cell->cpu);
        adder->run_sum = NONE;

        uint32_t group = scan->grouping.verdicts.items[adder->run_verdict].group;
        if (group == NONE || (!g_str_equal(wanted, "cpu") && !g_str_equal(wanted, name)))
                return;

        if (!g_ptr_array_find_with_equal_func(adder->events, name, g_str_equal, &event)) {
                event = adder->events->len;
                g_ptr_array_add(adder->events, (void *) name);
        }
        adder->run_sum = table_intern(&adder->sums, (&(Sum){ group, event, { name } }), offsetof(Sum, sum));
}

static void counter_add(CounterSum *sum, const CounterSum *more) {
        sum->raw += more->raw;
        sum->value += more->value;
        sum->enabled += more->enabled;
        sum->running += more->running;
        sum->estimated |= more->estimated;
}

static void take_cell(void *userdata, const Cell *cell) {
        Adder *adder = userdata;

        if (adder->run_source != adder->scan.source.number ||
            memcmp(&adder->run, cell, offsetof(Cell, time)) != 0)
                start_run(adder, cell);
        if (adder->run_sum == NONE)
                return;

        counter_add(&adder->sums.items[adder->run_sum].sum,
                    &(CounterSum){ .raw = cell->raw,
                                   .value = cell->value,
                                   .enabled = cell->enabled,
                                   .running = cell->running,
                                   .estimated = cell->flags & COUNTER_ESTIMATED });
        amount_add(&adder->scan.grouping.verdicts.items[adder->run_verdict].amount,
                   (Amount){ .samples = 1, .value = cell->value });
}

static int sum_compare(const void *a, const void *b) {
        const Sum *x = a, *y = b;

        return CMP(x->group, y->group) ?: strcmp(x->sum.event, y->sum.event);
}

static void list_counters(Adder *adder, Counters *result) {
        Grouping *grouping = &adder->scan.grouping;
        Query *query = adder->scan.query;
        g_auto(Ranking) ranking = {};
        g_auto(Numbers) places = {};

        grouping_rank(grouping, &ranking);
        if (!adder->by_cgroup) {
                VECTOR_FOREACH (ranked, &ranking)
                        ranked->key = grouping->groups.items[ranked->index].speaker->cpu;
                ranking_sort(&ranking);
        }
        if (ranking.n == 0)
                return;

        size_t n_shown = MIN(ranking.n, adder->scan.selection->limit);
        vector_zero(&places, grouping->groups.n);
        for (size_t i = 0; i < ranking.n; i++)
                places.items[ranking.items[i].index] = MIN(i, n_shown);
        VECTOR_FOREACH (sum, &adder->sums)
                sum->group = places.items[sum->group];
        qsort(adder->sums.items, adder->sums.n, sizeof(Sum), sum_compare);

        result->n_other = ranking.n - n_shown;
        result->counters = arena_array(query->arena, CounterSum, adder->sums.n);

        const Sum *previous = NULL;
        LabelSet labels = {};
        VECTOR_FOREACH (sum, &adder->sums) {
                if (!previous || previous->group != sum->group)
                        labels = sum->group < n_shown ?
                                         grouping_labels(grouping, ranking.items[sum->group].index) :
                                         (LabelSet){};
                if (!previous || sum_compare(previous, sum) != 0)
                        result->counters[result->n_counters++] = (CounterSum){ sum->sum.event, labels };
                counter_add(&result->counters[result->n_counters - 1], &sum->sum);
                previous = sum;
        }
}

int query_counters(Store *store, const Selection *selection, Counters **ret, Error *error) {
        g_auto(Query) query = {};
        g_auto(Adder) adder = { .events = g_ptr_array_new(), .run_source = NONE };
        const Filter *filter = selection->filter;

        store_catch_up(store, true);
        query_begin(&query, store, error);
        if (!scan_init(&adder.scan, &query, selection, filter->labels & CGROUP_LABELS ? "cgroup" : "cpu",
                       (Needs){}))
                return query.failure;

        adder.by_cgroup = (filter->labels | adder.scan.grouping.labels) & CGROUP_LABELS;
        if (filter->focus || (adder.scan.grouping.needs & ~(adder.by_cgroup ? 0 : DETAIL_CPU)))
                return error_set(
                        error, EINVAL,
                        "counters are kept by cpu and, apart from that, by cgroup; filter and group them "
                        "by cpu alone, or by labels of the cgroup such as container");

        Counters *result = arena_array(query.arena, Counters, 1);
        result->extent = scan_extent(&adder.scan, 0, NULL);
        if (scan_cells(&adder.scan, CELL_COUNTER, &(CellSink){ wants_cgroup, take_cell }, &adder))
                list_counters(&adder, result);
        return query_deliver(&query, result, ret);
}
