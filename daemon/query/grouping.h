/* Decides whether samples are selected, and which group they belong to. */
#pragma once

#include "daemon/query/context.h"

/* The decision for all samples that are alike in what the selection looks at. */
typedef struct Verdict {
        uint32_t source, cpu;
        Task task;

        uint32_t group; /* NONE if they are left out */
        bool uncertain; /* a label that it rests on was given up */
        const Subject *subject;
        Amount amount; /* kept by the scan */
} Verdict;

typedef struct Bucket {
        uint64_t key;
        Amount amount;
        const Verdict *speaker; /* whose labels stand for the group's */
} Bucket;

typedef struct Grouping {
        Query *query;
        const Filter *filter;
        char **by;
        LabelMask labels; /* in by */
        Detail needs;     /* to select and group */
        Detail reads;     /* that, and to give the labels that follow */

        TABLE(Verdict) verdicts;
        TABLE(Bucket) groups;
} Grouping;

/* fallback is the label to group by if the selection has no `by`, or NULL. */
void grouping_init(Grouping *grouping, Query *query, const Selection *selection, const char *fallback);
void grouping_clear(Grouping *grouping);

/* An index into the verdicts. */
uint32_t grouping_judge(Grouping *grouping, const Source *source, const Task *task, uint32_t cpu);

/* The group that a cgroup's throttling belongs to, or NONE. It is only looked up, never made. */
bool grouping_has_restraints(const Grouping *grouping);
uint32_t grouping_find_restrained(Grouping *grouping, const CgroupLabels *cgroup);

/* Sums the verdicts' amounts, and lists the groups that have any, busiest first. No verdict may follow until
 * their labels have been taken. */
void grouping_rank(Grouping *grouping, Ranking *ret);
LabelSet grouping_labels(const Grouping *grouping, uint32_t group);
