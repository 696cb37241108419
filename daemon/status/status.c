#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/status/status.h"

#define HEARTBEAT_TIMEOUT (7 * NSEC_PER_SEC)

static GPtrArray *figures;
static pthread_mutex_t features_lock = PTHREAD_MUTEX_INITIALIZER;
static GTree *features; /* name → reason */
static _Atomic nsec_t last_heartbeat;

static int figure_compare(const void *a, const void *b) {
        const StatusFigure *x = *(StatusFigure *const *) a, *y = *(StatusFigure *const *) b;

        return strcmp(x->section, y->section) ?: strcmp(x->name, y->name);
}

static int name_compare(const void *a, const void *b, void *userdata) {
        return strcmp(a, b);
}

__attribute__((constructor(101))) static void status_setup(void) {
        figures = g_ptr_array_new();
        features = g_tree_new_full(name_compare, NULL, g_free, g_free);
}

void status_register(StatusFigure *figure) {
        g_ptr_array_add(figures, figure);
        g_ptr_array_sort(figures, figure_compare);
}

const GPtrArray *status_figures(void) {
        return figures;
}

/* Takes the reason. Returns whether it is news. */
static bool feature_set(const char *name, char *reason) {
        pthread_mutex_lock(&features_lock);
        bool changed = g_strcmp0(g_tree_lookup(features, name), reason) != 0;
        g_tree_replace(features, g_strdup(name), reason);
        pthread_mutex_unlock(&features_lock);
        return changed;
}

void status_feature_on(const char *name) {
        feature_set(name, NULL);
}

void status_feature_off(const char *name, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *reason = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        if (feature_set(name, g_strdup(reason)))
                log_warning("Running without %s: %s", name, reason);
}

void status_feature_absent(const char *name, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        feature_set(name, g_strdup_vprintf(format, arguments));
        va_end(arguments);
}

void status_feature_forget(const char *name) {
        pthread_mutex_lock(&features_lock);
        g_tree_remove(features, name);
        pthread_mutex_unlock(&features_lock);
}

static void feature_free(void *p) {
        StatusFeature *feature = p;

        g_free(feature->name);
        g_free(feature->reason);
        g_free(feature);
}

static gboolean feature_copy(void *name, void *reason, void *copies) {
        StatusFeature *feature = g_new(StatusFeature, 1);

        *feature = (StatusFeature){ g_strdup(name), g_strdup(reason) };
        g_ptr_array_add(copies, feature);
        return false;
}

GPtrArray *status_features(void) {
        GPtrArray *copies = g_ptr_array_new_with_free_func(feature_free);

        pthread_mutex_lock(&features_lock);
        g_tree_foreach(features, feature_copy, copies);
        pthread_mutex_unlock(&features_lock);
        return copies;
}

void status_heartbeat(void) {
        last_heartbeat = clock_now(CLOCK_MONOTONIC);
}

bool status_is_sampling(void) {
        nsec_t last = last_heartbeat;

        return last > 0 && clock_now(CLOCK_MONOTONIC) - last < HEARTBEAT_TIMEOUT;
}
