/* Counts a plan's events on every CPU, and shares out each CPU's count among the cgroups.
 *
 * Each counter also writes a sample with no stack at every Nth event. A cgroup's estimate is its share of
 * those samples times the exact count, so the estimates add up however N changes and whatever is lost.
 * Where it can, it takes context switches from switches.h instead. */
#pragma once

#include "daemon/events/counters/exact.h"

typedef struct Meter Meter;

/* The plan must outlive it. */
int meter_new(const EventsHost *host, const CounterPlan *plan, bool estimates, Meter **ret, Error *error);
void meter_free(Meter *meter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Meter, meter_free)

/* Stores what was gained since the last call, but for the cgroups that exact counts. Follows a drain. Some
 * estimates may wait for a later call, unless in_full. */
void meter_store(Meter *meter, const ExactCounters *exact, nsec_t now, bool in_full);
/* Stores the switches by cgroup that would wait for a later meter_store(). */
void meter_catch_up(Meter *meter, const ExactCounters *exact, nsec_t now);
