/* The software counters of each CPU, which are always open. */
#pragma once

#include "daemon/store/store.h"

typedef struct Counters Counters;

/* Where they cannot be opened, the status board says why. */
Counters *counters_new(Store *store);
void cpu_counters_free(Counters *counters);

/* Stores what each has gained since the last call. */
void counters_read(Counters *counters);
