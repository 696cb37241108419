/* Limits, throttling and pressure for groups by cgroup or container. */
#pragma once

#include "daemon/query/scan.h"

#define RESTRAINT_UNKNOWN ((Restraint) { -1, -1, -1 })

/* Returns an array in the arena for each of the first n_shown groups: n_points restraints, each of step
 * seconds, or NULL if nothing is known. */
Restraint **
restraints_gather(Scan *scan, const Ranking *groups, size_t n_shown, uint32_t step, size_t n_points);
