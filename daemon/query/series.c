#include "daemon/query/restraint.h"

#define POINTS_WANTED 360

/* Until the scan ends, nobody knows which groups are the busiest. Past this, a second pass is cheaper than
 * keeping a line for each. */
#define LINES_BYTES_MAX (QUERY_MEMORY_BUDGET / 4)

typedef struct Plotter {
        Scan scan;
        uint32_t step;
        size_t n_points;

        Numbers line_of; /* by group, plus one */
        Weights points;  /* line after line, a count and a value for each point */
        bool overflowed;
} Plotter;

static void plotter_clear(Plotter *plotter) {
        scan_clear(&plotter->scan);
        vector_clear(&plotter->line_of);
        vector_clear(&plotter->points);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plotter, plotter_clear)
DEFINE_RESULT_FREE(Series, series_free)

static uint32_t pick_step(uint32_t length) {
        static const uint32_t steps[] = { 1,   2,   5,    10,   20,   30,    60,   120,
                                          300, 600, 1800, 3600, 7200, 21600, 86400 };

        FOREACH_ARRAY (step, steps, G_N_ELEMENTS(steps))
                if (length / *step <= POINTS_WANTED)
                        return *step;
        return second_ceil(length / POINTS_WANTED, 86400);
}

static uint64_t *line_points(const Plotter *plotter, uint32_t group) {
        return plotter->points.items + (plotter->line_of.items[group] - 1) * 2 * plotter->n_points;
}

static uint32_t add_line(Plotter *plotter) {
        vector_extend(&plotter->points, plotter->points.n + 2 * plotter->n_points);
        return plotter->points.n / (2 * plotter->n_points);
}

static void take_rows(void *userdata, const Batch *batch) {
        Plotter *plotter = userdata;
        uint32_t *line_of = vector_extend(&plotter->line_of, plotter->scan.grouping.groups.n);

        for (size_t i = 0; i < batch->n && !plotter->overflowed; i++) {
                const Row *row = &batch->rows[i];
                uint32_t group = batch->groups[i];

                if (line_of[group] == 0) {
                        line_of[group] = add_line(plotter);
                        plotter->overflowed = plotter->points.n * sizeof(uint64_t) > LINES_BYTES_MAX;
                }

                uint64_t *point = line_points(plotter, group) +
                                  (row->time - plotter->scan.plan.since) / plotter->step * 2;
                point[0] += row->samples;
                point[1] += row->value;
        }
}

/* Scans again, with one line for all the groups past the limit. */
static bool plot_again(Plotter *plotter, const Ranking *ranking, size_t n_lines) {
        vector_clear(&plotter->points);
        if (!query_may_take(plotter->scan.query, (n_lines + 1) * plotter->n_points * 2 * sizeof(uint64_t)))
                return false;

        vector_zero(&plotter->points, (n_lines + 1) * plotter->n_points * 2);
        vector_zero(&plotter->line_of, plotter->scan.grouping.groups.n);
        for (size_t i = 0; i < ranking->n; i++)
                plotter->line_of.items[ranking->items[i].index] = MIN(i, n_lines) + 1;

        plotter->overflowed = false;
        return scan_samples(&plotter->scan, &(Sink){ take_rows }, plotter);
}

static void add_group(Plotter *plotter, uint32_t group, bool with_points, SeriesLine *line) {
        Arena *arena = plotter->scan.query->arena;
        const uint64_t *points = line_points(plotter, group);

        if (!line->samples) {
                line->samples = arena_array(arena, uint64_t, plotter->n_points);
                line->values = arena_array(arena, uint64_t, plotter->n_points);
        }
        amount_add(&line->amount, plotter->scan.grouping.groups.items[group].amount);
        for (size_t i = 0; with_points && i < plotter->n_points; i++) {
                line->samples[i] += points[2 * i];
                line->values[i] += points[2 * i + 1];
        }
}

static void list_lines(Plotter *plotter, Series *series) {
        Scan *scan = &plotter->scan;
        g_auto(Ranking) ranking = {};
        bool others_share_a_line = plotter->overflowed;

        grouping_rank(&scan->grouping, &ranking);
        series->n_lines = MIN(ranking.n, scan->selection->limit);
        series->n_other = ranking.n - series->n_lines;
        if (plotter->overflowed && !plot_again(plotter, &ranking, series->n_lines))
                return;

        Restraint **restraints =
                restraints_gather(scan, &ranking, series->n_lines, plotter->step, plotter->n_points);
        series->lines = arena_array(scan->query->arena, SeriesLine, series->n_lines);
        for (size_t i = 0; i < ranking.n && query_may_go_on(scan->query); i++) {
                uint32_t group = ranking.items[i].index;

                if (i < series->n_lines) {
                        series->lines[i] = (SeriesLine){ grouping_labels(&scan->grouping, group),
                                                         .restraints = restraints[i] };
                        add_group(plotter, group, true, &series->lines[i]);
                } else
                        add_group(plotter, group, !others_share_a_line || i == series->n_lines,
                                  &series->other);
        }
}

int query_series(Store *store, const Selection *selection, nsec_t step, Series **ret, Error *error) {
        Needs needs = { .samples = true,
                        .series = true,
                        .step = step > 0 ? MIN(second_of(step - 1), INT32_MAX) + 1 : 0 };
        g_auto(Query) query = {};
        g_auto(Plotter) plotter = {};

        query_begin(&query, store, error);
        if (!scan_init(&plotter.scan, &query, selection, "cgroup", needs))
                return query.failure;

        const Plan *plan = &plotter.scan.plan;
        uint32_t length = plan->until - plan->since;
        plotter.step = second_ceil(needs.step ?: pick_step(length), plan->resolution);
        plotter.n_points = (length - 1) / plotter.step + 1;
        if (plotter.n_points > SERIES_POINTS_MAX)
                return error_set(error, E2BIG,
                                 "that is %zu points, and the most is %d; use a step of %us or more",
                                 plotter.n_points, SERIES_POINTS_MAX, (length - 1) / SERIES_POINTS_MAX + 1);

        if (!scan_samples(&plotter.scan, &(Sink){ take_rows }, &plotter))
                return query.failure;

        Series *series = arena_array(query.arena, Series, 1);
        series->step = plotter.step * NSEC_PER_SEC;
        series->n_points = plotter.n_points;
        series->covered = arena_array(query.arena, nsec_t, plotter.n_points);
        list_lines(&plotter, series);
        series->extent = scan_extent(&plotter.scan, plotter.step, series->covered);
        return query_deliver(&query, series, ret);
}
