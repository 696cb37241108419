/* /series */
#include "common/parse.h"
#include "daemon/api/encode/number.h"
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"

#define REPLY_POINTS_MAX 2000000

/* A negative number stands for null. line is NULL for the columns that all lines share. */
typedef double (*Column)(const Series *series, const SeriesLine *line, size_t i);

static double column_time(const Series *series, const SeriesLine *line, size_t i) {
        nsec_t seconds = (series->extent.from + (nsec_t) i * series->step) / NSEC_PER_SEC;

        return (double) seconds;
}

static double column_covered(const Series *series, const SeriesLine *line, size_t i) {
        return (double) series->covered[i] / NSEC_PER_SEC;
}

static double column_cores(const Series *series, const SeriesLine *line, size_t i) {
        return series->covered[i] > 0 ? (double) line->values[i] / series->covered[i] : -1;
}

static double column_sum(const Series *series, const SeriesLine *line, size_t i) {
        return series->covered[i] > 0 ? (double) line->values[i] : -1;
}

static double column_limit(const Series *series, const SeriesLine *line, size_t i) {
        return (line->restraints[i].limit_millicores ?: -1) / 1000.0;
}

static double column_throttled(const Series *series, const SeriesLine *line, size_t i) {
        return (double) line->restraints[i].throttled / NSEC_PER_SEC;
}

static double column_pressure(const Series *series, const SeriesLine *line, size_t i) {
        return (double) line->restraints[i].pressure / NSEC_PER_SEC;
}

static void json_set_column(
        json_object *object, const char *key, const Series *series, const SeriesLine *line, Column column) {
        GString *text = g_string_new("[");

        for (size_t i = 0; i < series->n_points; i++) {
                double value = column(series, line, i);

                string_append(text, ",", i > 0);
                if (value < 0)
                        string_append(text, "null", 4);
                else
                        string_append_decimal(text, value);
        }
        json_set_verbatim(object, key, g_string_append_c(text, ']'));
}

static void json_set_line(json_object *object, const Series *series, const SeriesLine *line) {
        json_set_amount(object, &series->extent, line->amount);
        json_set_column(object, "values", series, line,
                        extent_is_cpu(&series->extent) ? column_cores : column_sum);
        if (!line->restraints)
                return;

        json_set_column(object, "limit_cores", series, line, column_limit);
        json_set_column(object, "throttled_seconds", series, line, column_throttled);
        json_set_column(object, "pressure_seconds", series, line, column_pressure);
}

int serve_series(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const Caller *caller = request_caller(request);
        const char *step_text = request_parameter(request, "step");
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Series) series = NULL;
        nsec_t step = 0;

        if (step_text && (parse_duration(step_text, &step) < 0 || step <= 0 || step > 3650 * NSEC_PER_DAY))
                return error_set(error, EINVAL,
                                 "step must be a length of time, such as 10s or 5m, not \"%s\"", step_text);

        int r = request_selection(request, api->store, &selection, error);
        if (r >= 0)
                r = query_series(api->store, selection, step, &series, error);
        if (r >= 0)
                r = reply_check_items(series->n_lines, REPLY_ITEMS_MAX, error);
        if (r >= 0)
                r = reply_check_items(series->n_lines * series->n_points, REPLY_POINTS_MAX, error);
        if (r < 0)
                return r;

        json_object *reply = reply_object_new(caller);
        json_set_extent(reply, &series->extent);
        json_set_string(reply, "unit", extent_is_cpu(&series->extent) ? "cores" : series->extent.unit);
        json_set_seconds(reply, "step_seconds", series->step);
        json_set_column(reply, "times", series, NULL, column_time);
        json_set_column(reply, "covered", series, NULL, column_covered);

        if (series->n_other > 0) {
                json_object *other = json_set(reply, "other", json_object_new_object());

                json_set_count(other, "groups", series->n_other);
                json_set_line(other, series, &series->other);
        }

        GString *text = json_list_begin(reply, "groups");
        FOREACH_ARRAY (line, series->lines, series->n_lines) {
                json_object *object = json_object_new_object();

                json_set_group_labels(object, &line->labels, caller);
                json_set_line(object, series, line);
                json_list_append(text, object);
        }
        return request_reply_json_text(request, json_list_end(text));
}
