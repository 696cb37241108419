/* The cgroup hierarchy that systemd and the container runtimes use: v2 where it is mounted, else
 * name=systemd. */
#pragma once

#include "common/macro.h"
#include "daemon/perf/root-cgroup.h"

typedef struct Hierarchy {
        const char *mount; /* NULL if its root cannot be seen from here */
        uint64_t dev;
        bool is_v2;
        /* The perf_event controller is in this hierarchy, so the cgroups in perf's records are ours. On v1
         * it is in one of its own, where every service shows as the root. */
        bool has_perf_events;
        bool proc_is_usable; /* /proc/PID/cgroup gives paths from the root */
} Hierarchy;

/* Says on the status board what cannot be seen. */
Hierarchy hierarchy_detect(void);

/* The path in this hierarchy, out of the text of /proc/PID/cgroup. NULL if it is not there. */
char *hierarchy_find_task(const Hierarchy *hierarchy, const char *text, uint64_t *ret_id);

/* Every cgroup: its id, as a pointer, to its path. */
GHashTable *hierarchy_scan(const Hierarchy *hierarchy);
