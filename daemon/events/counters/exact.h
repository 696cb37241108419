/* Counters of their own for the cgroups that the config names. Each takes in the cgroups below it. */
#pragma once

#include "daemon/events/counters/bank.h"
#include "daemon/events/host.h"

typedef struct ExactCounters ExactCounters;

/* The plan must outlive it. */
ExactCounters *exact_counters_new(const EventsHost *host, const CounterPlan *plan, char **patterns);
void exact_counters_free(ExactCounters *exact);

/* Stores what was gained since the last call, and looks for cgroups that have come or gone. */
void exact_counters_store(ExactCounters *exact, nsec_t now);

/* path may be NULL. */
bool exact_counters_cover(const ExactCounters *exact, const char *path);
