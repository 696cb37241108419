/* SelectSeries. Grafana divides each point by the step that it asked for, so the points must have exactly
 * that step, whatever the store's. */
#include <math.h>

#include "daemon/api/pyroscope/call.h"

#define LINES_DEFAULT 100
#define POINTS_MAX 1000000 /* of all lines together */

typedef struct Grid {
        const Series *series;
        nsec_t step;
        size_t n_points;
        double *covered;
} Grid;

/* Spreads each of the store's steps over the points that it overlaps. */
static void grid_add(const Grid *grid, const uint64_t *values, double *points) {
        const Series *series = grid->series;

        for (size_t i = 0; i < series->n_points; i++) {
                nsec_t from = (nsec_t) i * series->step;
                nsec_t until = MIN(from + series->step, (nsec_t) grid->n_points * grid->step);

                for (nsec_t at = from, next; values[i] > 0 && at < until; at = next) {
                        next = MIN(until, (at / grid->step + 1) * grid->step);
                        points[at / grid->step] += (double) values[i] * (next - at) / (until - from);
                }
        }
}

static Grid grid_make(const Series *series, nsec_t step) {
        nsec_t length = MAX(series->extent.until - series->extent.from,
                            ((nsec_t) series->n_points - 1) * series->step + 1);

        return (Grid){ series, step, (MAX(length, 0) + step - 1) / step };
}

static void line_set_points(Querier__Line *line, Call *call, const Grid *grid, const double *values) {
        line->points = call_new_messages(call, &querier__point__descriptor, grid->n_points);

        for (size_t i = 0; i < grid->n_points; i++) {
                if (grid->covered[i] == 0 && values[i] == 0)
                        continue;

                Querier__Point *point = line->points[line->n_points++];
                point->value = values[i];
                point->timestamp =
                        (grid->series->extent.from + (nsec_t) (i + 1) * grid->step) / NSEC_PER_MSEC;
        }
}

static int call_reply_series(Call *call,
                             const Querier__TimelineRequest *request,
                             const ProfileKind *kind,
                             const Series *series,
                             nsec_t step) {
        Querier__Timeline reply = QUERIER__TIMELINE__INIT;
        g_autoptr(GHashTable) by_labels = g_hash_table_new(g_str_hash, g_str_equal);
        g_autofree double **values = g_new(double *, series->n_lines);
        Grid grid = grid_make(series, step);

        if (grid.n_points > POINTS_MAX / MAX(series->n_lines, 1))
                return error_set(call->error, E2BIG,
                                 "that makes over %d points: use a longer step or a limit", POINTS_MAX);

        grid.covered = call_keep(call, g_new0(double, grid.n_points));
        grid_add(&grid, (const uint64_t *) series->covered, grid.covered);

        /* Two groups can look alike, such as a container and its successor of the same name. */
        reply.series = call_new_messages(call, &querier__line__descriptor, series->n_lines);
        FOREACH_ARRAY (source, series->lines, series->n_lines) {
                Querier__Line *line = reply.series[reply.n_series];
                char *key = call_pick_labels(call, kind, &source->labels, request->group_by,
                                             request->n_group_by, &line->labels, &line->n_labels);
                double *sums = g_hash_table_lookup(by_labels, key);

                if (!sums) {
                        sums = values[reply.n_series++] = call_keep(call, g_new0(double, grid.n_points));
                        g_hash_table_insert(by_labels, key, sums);
                }
                grid_add(&grid, source->values, sums);
        }

        for (size_t i = 0; i < reply.n_series; i++)
                line_set_points(reply.series[i], call, &grid, values[i]);
        return call_reply(call, &reply.base);
}

int call_timeline(Call *call, const void *message) {
        const Querier__TimelineRequest *request = message;
        g_autoptr(Series) series = NULL;
        g_auto(Scope) scope = {};

        if (!(request->step >= 0.001 && request->step <= 1e8))
                return error_set(call->error, EINVAL, "step must be a number of seconds, at least 0.001");
        if (request->n_group_by > LABEL_NAMES_MAX)
                return error_set(call->error, EINVAL, "a call takes at most %d label names",
                                 LABEL_NAMES_MAX);
        if (request->aggregation != QUERIER__AGGREGATION__TIME_SERIES_AGGREGATION_TYPE_SUM)
                return error_set(call->error, ENOSYS,
                                 "perfd has no separate profiles to average: ask for their sum");

        int r = call_check_narrowing(call, request->stack_trace_selector, 0);
        if (r >= 0)
                r = scope_init_kind(&scope, call, request->profile_typeid, request->label_selector,
                                    request->start, request->end);
        if (r < 0)
                return r;

        const ProfileKind *kind = &g_array_index(scope.kinds, ProfileKind, 0);
        FOREACH_ARRAY (name, request->group_by, request->n_group_by)
                if (!profile_kind_label(kind, *name))
                        selection_group_by(scope.selection, label_unalias(*name));
        scope.selection->limit = request->limit > 0 ? request->limit : LINES_DEFAULT;

        nsec_t step = llround(request->step * 1000) * NSEC_PER_MSEC;
        r = query_series(call->store, scope.selection, step, &series, call->error);
        return r < 0 ? r : call_reply_series(call, request, kind, series, step);
}
