/* The board behind /status and /metrics. Any stage posts to it from any thread, and needs to know nothing of
 * how it is served. */
#pragma once

#include <stdatomic.h>

#include "common/macro.h"

typedef enum StatusKind {
        STATUS_KIND_COUNTER,
        STATUS_KIND_GAUGE,
} StatusKind;

/* Served as {section: {name: value}}. A name ends in its unit where it has one, as in rings_bytes. */
typedef struct StatusFigure {
        const char *section;
        const char *name;
        const char *help;
        StatusKind kind;
        _Atomic int64_t value;
} StatusFigure;

void status_register(StatusFigure *figure);

/* At file scope. Defines the variable SECTION_NAME and puts it on the board. */
#define STATUS_FIGURE(kind, section, name, help)                                                            \
        static StatusFigure section##_##name;                                                               \
        __attribute__((constructor)) static void register_##section##_##name(void) {                        \
                status_register(&section##_##name);                                                         \
        }                                                                                                   \
        static StatusFigure section##_##name = { #section, #name, help, kind }
#define STATUS_COUNTER(section, name, help) STATUS_FIGURE(STATUS_KIND_COUNTER, section, name, help)
#define STATUS_GAUGE(section, name, help) STATUS_FIGURE(STATUS_KIND_GAUGE, section, name, help)

static inline void status_add(StatusFigure *figure, int64_t n) {
        atomic_fetch_add_explicit(&figure->value, n, memory_order_relaxed);
}

static inline void status_set(StatusFigure *figure, int64_t value) {
        atomic_store_explicit(&figure->value, value, memory_order_relaxed);
}

/* Of StatusFigure, by section and name. Fixed once main() runs. */
const GPtrArray *status_figures(void);

typedef struct StatusFeature {
        char *name;
        char *reason; /* Why it is off, and the cure. NULL while it is on. */
} StatusFeature;

void status_feature_on(const char *name);
/* Off by a fault or a lack. A new reason is also logged as a warning. */
void status_feature_off(const char *name, const char *format, ...) _printf_(2, 3);
/* Off as expected, because the config or the hardware says so. Not logged. */
void status_feature_absent(const char *name, const char *format, ...) _printf_(2, 3);
void status_feature_forget(const char *name);

/* A copy, of StatusFeature, by name. */
GPtrArray *status_features(void);

/* The collector beats at every drain. perfd is healthy while the beats keep coming. */
void status_heartbeat(void);
bool status_is_sampling(void);
