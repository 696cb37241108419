/* The questions that the store answers, from memory and history as one. Any number of threads may ask at
 * once.
 *
 * A result owns all that it points to. Errors, each with words for the caller:
 *   -EINVAL     a bad parameter, or an unknown label or event
 *   -EACCES     the answer needs stacks, and the selection is totals_only
 *   -E2BIG      past the memory budget, or too many points
 *   -ETIMEDOUT  past the time budget
 *   -EBUSY      too many queries at once
 *   others      history could not be read */
#pragma once

#include "daemon/query/selection.h"

#define QUERY_MEMORY_BUDGET (256 * MIB)
#define QUERY_TIME_BUDGET (20 * NSEC_PER_SEC)
#define SERIES_POINTS_MAX 11000

typedef struct Amount {
        uint64_t samples;
        uint64_t kernel_samples; /* not kept for frames and nodes */
        uint64_t value;          /* in the event's unit */
} Amount;

/* What an answer really rests on. */
typedef struct Extent {
        const char *event;
        const char *unit;   /* "nanoseconds" or "count" */
        nsec_t from, until; /* the range asked for, moved to the edges of the intervals that were read */
        nsec_t covered;     /* the part of it in which the event was being sampled */
        nsec_t resolution;  /* the longest of those intervals */
        Amount total;       /* of the selection */
        uint64_t lost;      /* on the whole host */

        /* Samples that have given up a label that the selection needs. If it filters by that label they are
         * left out of total; if it groups by it they are in the group where it is absent. */
        uint64_t unattributed;
        bool lacks_history; /* It is on but out of use, so this is from memory alone. */
        const char *notice; /* A sentence for the caller on any detail that is missing, or NULL. */
} Extent;

typedef struct Arena Arena;

/* ---- groups */

typedef struct FunctionShare {
        const Frame *frame;
        Amount self, total;
} FunctionShare;

typedef struct ProcessShare {
        const TaskLabels *task; /* thread is NULL */
        Amount amount;
} ProcessShare;

/* For groups by cgroup or container. A negative field is not known, and a limit of 0 is no limit. */
typedef struct Restraint {
        int64_t limit_millicores;
        nsec_t throttled;
        nsec_t pressure;
} Restraint;

typedef struct Group {
        LabelSet labels;
        Amount amount;
        Restraint restraint;
        FunctionShare *functions; /* by self, most first */
        size_t n_functions;
        ProcessShare *processes;
        size_t n_processes;
} Group;

typedef struct Groups {
        Extent extent;
        Group *groups; /* busiest first */
        size_t n_groups;
        Amount other;   /* the groups past the limit */
        size_t n_other; /* and how many they are */
        Arena *arena;
} Groups;

/* By cgroup unless told otherwise. With top = 0 it reads totals alone, and is the way to list label sets. */
int query_groups(Store *store, const Selection *selection, Groups **ret, Error *error);
void groups_free(Groups *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groups, groups_free)

/* ---- call trees */

#define NODE_NONE UINT32_MAX

typedef struct ProfileNode {
        uint32_t parent; /* NODE_NONE for a root */
        uint32_t frame;  /* in Profile.frames; NODE_NONE for a root */
        uint32_t level;  /* 0 for a root */
        uint32_t group;  /* in Profile.groups */
        uint64_t self_samples, self_value;
        uint64_t total_samples, total_value;
} ProfileNode;

/* One tree a group. Samples with no frames are their root's self. A stack that was cut short starts with the
 * frame [truncated]. Unless the selection says `binaries`, frames of one name are one frame, without a build
 * id, and without a file if they had several. */
typedef struct Profile {
        Extent extent;
        LabelSet *groups; /* busiest first; those past the limit share a last one with no labels */
        size_t n_groups;
        Frame *frames;
        size_t n_frames;
        ProfileNode *nodes; /* depth first, siblings by name; empty if nothing was selected */
        size_t n_nodes;
        Arena *arena;
} Profile;

/* One tree unless the selection has `by`. Past max_nodes (0: as many as the budget allows) the rarest nodes
 * count as their callers' self. Roots are always kept. */
int query_profile(Store *store, const Selection *selection, size_t max_nodes, Profile **ret, Error *error);
void profile_free(Profile *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* ---- series */

typedef struct SeriesLine {
        LabelSet labels;
        Amount amount;
        uint64_t *samples, *values; /* one a point */

        /* One a point where the groups are by cgroup or container and something is known, else NULL. */
        Restraint *restraints;
} SeriesLine;

/* Point i is [extent.from + i * step, extent.from + (i + 1) * step). */
typedef struct Series {
        Extent extent;
        nsec_t step; /* as asked, rounded up to a multiple of the resolution */
        size_t n_points;
        nsec_t *covered;   /* One a point. 0 is a gap: perfd was not sampling. */
        SeriesLine *lines; /* busiest first */
        size_t n_lines;
        SeriesLine other; /* the groups past the limit; its arrays are NULL if there are none */
        size_t n_other;
        Arena *arena;
} Series;

/* By cgroup unless told otherwise; an empty `by` gives one line. A step of 0 picks one. */
int query_series(Store *store, const Selection *selection, nsec_t step, Series **ret, Error *error);
void series_free(Series *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Series, series_free)

/* ---- diff */

typedef struct Change {
        Amount base, now;
        double base_rate, rate;   /* value a covered second; for nanoseconds, in cores */
        double base_share, share; /* of the side's total, from 0 to 1 */
        bool rate_is_noise;       /* sampling alone could well have made the difference */
        bool share_is_noise;
} Change;

typedef struct FunctionChange {
        const Frame *frame;
        Change self, total;
} FunctionChange;

typedef struct StackChange {
        const Frame **frames; /* outermost first */
        size_t n_frames;
        Change change;
} StackChange;

typedef struct Diff {
        Extent base_extent, extent;
        Change total;

        /* At most `limit` of each, by the size of the change in (self) rate. Matched by name. */
        FunctionChange *functions;
        size_t n_functions;
        StackChange *stacks;
        size_t n_stacks;

        /* Both sides as one tree, for a red and blue flame graph: the two lists have the same shape. */
        Frame *frames;
        size_t n_frames;
        ProfileNode *base_nodes, *nodes;
        size_t n_nodes;
        Arena *arena;
} Diff;

int query_diff(Store *store,
               const Selection *selection,
               const Selection *base,
               size_t max_nodes,
               Diff **ret,
               Error *error);
void diff_free(Diff *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

/* ---- counters */

typedef struct CounterSum {
        const char *event;
        LabelSet labels;
        uint64_t raw, value; /* value is not known while running is 0 */
        nsec_t enabled, running;
        bool estimated;
} CounterSum;

typedef struct Counters {
        Extent extent;        /* coverage is that of the cpu event */
        CounterSum *counters; /* by group (CPUs in order, else busiest first), then by event */
        size_t n_counters;
        size_t n_other; /* groups past the limit, summed in last rows with no labels */
        Arena *arena;
} Counters;

/* By cpu (the default), or by labels of the cgroup. An event other than "cpu" picks one counter. */
int query_counters(Store *store, const Selection *selection, Counters **ret, Error *error);
void counters_free(Counters *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_free)

/* ---- what there is to ask about; string lists are sorted, and for g_strfreev() */

/* Every label that can be asked for, the configured ones included. */
char **query_label_names(Store *store);
/* The values that a label has among the selected samples. `limit` does not apply. */
int query_label_values(
        Store *store, const Selection *selection, const char *name, char ***ret, Error *error);

typedef struct EventInfo {
        char *name;
        char *unit;
} EventInfo;

/* Of EventInfo: the events of this run and those in history, "cpu" first. */
GArray *query_events(Store *store);

/* The start of the oldest data held, or 0 if there is none. */
nsec_t query_oldest(Store *store);
