/* Puts a probe into the kernel. It is there for as long as its tap is open, and no longer. Can block. */
#pragma once

#include "daemon/events/probes/site.h"
#include "daemon/events/sampling/tap.h"
#include "daemon/symbols/worker.h"

typedef struct Placing {
        const ProbeSpec *spec;
        const Site *site;
        Worker *worker;
        TapSpec tap; /* with all but what selects the event */
} Placing;

int place_probe(Placing *placing, Tap **ret, Error *error);

/* The kinds, for place_probe(). */
int place_uprobe(Placing *placing, Tap **ret, Error *error);
int place_kprobe(Placing *placing, Tap **ret, Error *error);
int place_tracepoint(Placing *placing, Tap **ret, Error *error);
int place_function_probe(Placing *placing, Tap **ret, Error *error);

/* Selects "uprobe" or "kprobe". A probe made this way has no entry in tracefs that could outlive perfd. */
int probe_pmu_select(const char *pmu, bool on_return, struct perf_event_attr *attr, Error *error);
