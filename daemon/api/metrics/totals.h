/* Running totals, by cgroup and by CPU. They are brought up to date from the store when they are asked for,
 * so they cost nothing where nobody scrapes. */
#pragma once

#include "daemon/query/query.h"

/* Further cgroups share the series with cgroup="[other]". */
#define TOTALS_CGROUPS_MAX 2000
/* A cgroup that is gone keeps its series for this long, so that a scrape sees its last seconds. */
#define TOTALS_EXPIRY (2 * NSEC_PER_MINUTE)

typedef struct Totals Totals;

Totals *totals_new(Store *store, nsec_t now);
void totals_free(Totals *totals);

/* After a failure the totals stand still, and the next update makes up for it. */
int totals_update(Totals *totals, nsec_t now, Error *error);
void totals_write(const Totals *totals, GString *text);
