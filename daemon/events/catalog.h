/* Events by name, and the periods to sample them at. */
#pragma once

#include "common/clock.h"
#include "daemon/perf/event.h"

/* The name that perf reports the event under: context-switches for cs. */
const char *catalog_canonical_name(const char *name);

/* Takes perf's generic names, rNNNN and the names of libpfm4, and fills in what selects the event. */
int catalog_find(const char *name, struct perf_event_attr *ret, Error *error);

static inline bool event_is_hardware(const struct perf_event_attr *attr) {
        return attr->type != PERF_TYPE_SOFTWARE;
}

/* These two count time, so their period is a timer's. */
static inline bool event_is_clock(const struct perf_event_attr *attr) {
        return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* As event_explain(), and knows why a machine may lack the event. */
int catalog_explain(int r, const char *name, const struct perf_event_attr *attr, Error *error);

/* A period of at least wanted that has no small factor, so that it does not lock step with a loop. */
uint64_t period_near(double wanted);

uint64_t event_shortest_period(const struct perf_event_attr *attr);

/* The period that gives about that many samples a second, after an interval with n_hits. */
uint64_t
period_adapt(uint64_t period, uint64_t n_hits, nsec_t elapsed, unsigned per_second, uint64_t shortest);
