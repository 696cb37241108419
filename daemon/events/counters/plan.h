/* Which events are counted, and which of them share the PMU as one group. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/events/catalog.h"

#define COUNTERS_MAX 64

typedef struct PlannedCounter {
        char *name;
        struct perf_event_attr attr;
        bool leads; /* its group, which goes on up to the next that does */
        bool is_default;
} PlannedCounter;

typedef struct CounterPlan {
        size_t n;
        PlannedCounter counters[COUNTERS_MAX];
} CounterPlan;

/* A name that is not known goes on the status board. */
CounterPlan *counter_plan_new(const Config *config);
void counter_plan_free(CounterPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CounterPlan, counter_plan_free)

/* Puts on the status board why the counter cannot be had, or with a NULL reason that it can. */
void counter_report(const char *name, bool is_default, const char *reason);
/* Takes every counter off the board. */
void counters_forget(void);
