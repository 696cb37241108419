/* One event, open on every CPU and ready to be sampled with stacks. Opening or closing a probe can block, so
 * any thread may do either. */
#pragma once

#include "daemon/perf/event.h"

typedef struct TapSpec {
        const char *name;            /* completes "Cannot open" */
        struct perf_event_attr attr; /* only what selects the event */
        const char *cgroup_folder;   /* optional, from hierarchy_perf_folder() */
        const char *filter;          /* optional, for PERF_EVENT_IOC_SET_FILTER */
        bool is_probe;               /* and not an event from the catalog */
        bool kernel_only;            /* for ftrace:function, which refuses a user chain and a stack copy */
        bool counts_time;            /* a hit counts for some nanoseconds, and not for one */
        bool counts_apart;           /* asks for a counter, where that takes no place on the PMU */

        /* For the flight recorder, which has backward rings and never changes the period. Otherwise 0. */
        size_t backward_ring_size, backward_copy_size;
} TapSpec;

typedef struct Tap {
        struct perf_event_attr attr;
        size_t ring_size;
        /* Optional: the same event, never sampled. The kernel may throttle a sampled one as its period
         * leaves 1, and it then misses the hits until the next tick. */
        struct Tap *counter;
        unsigned n_cpus;
        int fds[]; /* negative where the CPU is offline */
} Tap;

/* The events are disabled. Returns the kernel's own errno. */
int tap_open(const TapSpec *spec, Tap **ret, Error *error);
void tap_free(Tap *tap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tap, tap_free)

/* Enables the counter, if there is one. */
void tap_start_counter(const Tap *tap);
/* All hits so far, read from the kernel. */
uint64_t tap_count(const Tap *tap);
