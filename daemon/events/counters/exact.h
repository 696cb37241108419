/* Counters of their own for the cgroups that the config names. Each takes in the cgroups below it. */
#pragma once

#include "daemon/events/counters/bank.h"
#include "daemon/events/host.h"

typedef struct ExactCounters ExactCounters;

/* Called just before cgroups come to be covered, so that their estimates up to then can be stored. */
typedef struct ExactHandover {
        void (*call)(void *userdata);
        void *userdata;
} ExactHandover;

/* The plan must outlive it. */
ExactCounters *
exact_counters_new(const EventsHost *host, const CounterPlan *plan, char **patterns, ExactHandover handover);
void exact_counters_free(ExactCounters *exact);

/* Stores what was gained since the last call, and looks for cgroups that have come or gone. */
void exact_counters_store(ExactCounters *exact, nsec_t now);

bool exact_counters_cover(const ExactCounters *exact, const CgroupLabels *cgroup);
