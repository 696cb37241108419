#include <pthread.h>

#include "common/log.h"
#include "daemon/api/metrics/cost.h"
#include "daemon/api/metrics/exposition.h"
#include "daemon/api/metrics/metrics.h"
#include "daemon/api/metrics/totals.h"
#include "daemon/status/status.h"

STATUS_COUNTER(http, stale_scrapes, "Scrapes whose totals stood still because the store could not be read.");

typedef struct Source {
        void (*write)(GString *text, void *userdata);
        void *userdata;
} Source;

struct Metrics {
        pthread_mutex_t lock;
        Totals *totals;
        GArray *sources;
        nsec_t own_cpu; /* The most seen: a helper's time is missed for a moment as it ends. */
};

Metrics *metrics_new(Store *store, nsec_t now) {
        Metrics *metrics = g_new(Metrics, 1);

        *metrics = (Metrics){ PTHREAD_MUTEX_INITIALIZER, totals_new(store, now),
                              g_array_new(false, false, sizeof(Source)) };
        return metrics;
}

void metrics_free(Metrics *metrics) {
        totals_free(metrics->totals);
        g_array_unref(metrics->sources);
        g_free(metrics);
}

void metrics_add_source(Metrics *metrics, void (*write)(GString *text, void *userdata), void *userdata) {
        pthread_mutex_lock(&metrics->lock);
        g_array_append_vals(metrics->sources, &(Source){ write, userdata }, 1);
        pthread_mutex_unlock(&metrics->lock);
}

static void
write_single(GString *text, const char *name, const char *labels, double value, const char *help) {
        exposition_add_family(text, name, help);
        exposition_add_value(text, name, labels, value);
}

/* Prometheus measures time in seconds alone. */
static void write_figure(GString *text, const StatusFigure *figure) {
        static const struct {
                const char *word;
                double seconds;
        } units[] = {
                { "_days_", 86400 },        { "_hours_", 3600 },        { "_minutes_", 60 },
                { "_milliseconds_", 1e-3 }, { "_microseconds_", 1e-6 }, { "_nanoseconds_", 1e-9 },
        };
        g_autoptr(GString) name = g_string_new(NULL);
        double value = figure->value;

        g_string_printf(name, "%s_%s_", figure->section, figure->name);
        FOREACH_ARRAY (unit, units, G_N_ELEMENTS(units))
                if (g_string_replace(name, unit->word, "_seconds_", 1) > 0)
                        value *= unit->seconds;

        if (figure->kind == STATUS_KIND_COUNTER && !g_str_has_suffix(name->str, "_total_"))
                g_string_append(name, "total");
        else
                g_string_truncate(name, name->len - 1);
        write_single(text, name->str, NULL, value, figure->help);
}

static void write_board(GString *text) {
        g_autoptr(GPtrArray) features = status_features();

        FOREACH_POINTER (StatusFigure, figure, status_figures())
                write_figure(text, figure);

        exposition_add_family(text, "feature_enabled", "Whether a feature works; /status says why not.");
        FOREACH_POINTER (StatusFeature, feature, features) {
                g_autoptr(GString) labels = g_string_new(NULL);

                /* What follows a colon comes from the config, and is not for every local user. */
                if (strchr(feature->name, ':'))
                        continue;
                exposition_add_label(labels, "feature", feature->name);
                exposition_add_value(text, "feature_enabled", labels->str, !feature->reason);
        }
}

GString *metrics_scrape(Metrics *metrics, nsec_t now) {
        GString *text = g_string_new(NULL);
        Cost cost = cost_measure();
        Error error;

        pthread_mutex_lock(&metrics->lock);
        if (totals_update(metrics->totals, now, &error) < 0) {
                log_debug("Serving stale metrics: %s", error.message);
                status_add(&http_stale_scrapes, 1);
        }
        totals_write(metrics->totals, text);
        FOREACH_ARRAY (source, (const Source *) metrics->sources->data, metrics->sources->len)
                source->write(text, source->userdata);
        cost.cpu = metrics->own_cpu = MAX(metrics->own_cpu, cost.cpu);
        pthread_mutex_unlock(&metrics->lock);

        write_single(text, "build_info", "version=\"" PERFD_VERSION "\"", 1, "perfd's version.");
        write_single(text, "sampling", NULL, status_is_sampling(), "Whether the collector is running.");
        write_single(text, "self_cpu_seconds_total", NULL, (double) cost.cpu / NSEC_PER_SEC,
                     "CPU time of perfd's processes.");
        write_single(text, "self_memory_bytes", NULL, cost.memory,
                     "Anonymous and shared memory of perfd's processes.");
        write_board(text);
        return text;
}
