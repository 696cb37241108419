/* Running totals since perfd started, for /metrics. Reading them costs no query. */
#pragma once

#include "daemon/store/store.h"

/* Owners past this many share one with `overflow` set. */
#define TALLY_OWNERS_MAX 4096
/* An owner that nothing was heard of for this long is forgotten. The two shared ones never are. */
#define TALLY_EXPIRY (15 * NSEC_PER_MINUTE)

typedef struct TallyFigure {
        const char *name; /* of the event or the counter */
        bool is_counter;  /* from store_add_counter(), so value alone is set */
        uint64_t samples;
        uint64_t value, kernel_value;
} TallyFigure;

/* A container, or everything outside containers. No figure ever falls. */
typedef struct TallyOwner {
        CgroupLabels *cgroup; /* NULL for the two shared ones: the host's own processes, and overflow */
        bool overflow;
        GArray *figures; /* of TallyFigure */

        /* Of the container's own cgroup. Negative if not known. */
        int64_t limit_millicores;
        nsec_t throttled, pressure;
} TallyOwner;

typedef struct Tallies {
        GArray *owners;   /* of TallyOwner */
        GArray *counters; /* of TallyFigure: the readings by CPU, summed over all CPUs */
} Tallies;

/* A copy. Any thread may call it. */
Tallies *store_tallies(Store *store);
void tallies_free(Tallies *tallies);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tallies, tallies_free)
