/* Chooses the parts of history that answer a query best, and the edges that they give its range. */
#pragma once

#include "daemon/query/context.h"

typedef struct Needs {
        bool samples; /* else cells alone */
        bool stacks;
        bool processes; /* wanted beside the stacks, if they can be had */
        Detail detail;  /* without which samples cannot be selected and grouped */
        bool series;
        uint32_t step; /* of a series; 0 if any will do */
} Needs;

typedef struct PlanItem {
        Part part;
        Directory entries; /* of the cgroups that may be selected */
        bool counts;       /* No other item has these samples' totals. */
        bool stacks;       /* No other item has their stacks. */
} PlanItem;

typedef struct Plan {
        Second since, until;
        uint32_t resolution;
        VECTOR(PlanItem) items; /* oldest first */
        Parts cell_parts;

        bool summarised; /* for speed, though there is detail */
        bool lacks_stacks, lacks_lines;
} Plan;

void plan_make(Plan *plan, Query *query, const Selection *selection, const Needs *needs);
void plan_clear(Plan *plan);
