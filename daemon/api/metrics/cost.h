/* What perfd and its helper processes use. */
#pragma once

#include "common/clock.h"
#include "common/macro.h"

typedef struct Cost {
        nsec_t cpu;      /* since the start, helpers that have ended included */
        uint64_t memory; /* resident: anonymous and shared */
        unsigned n_processes;
} Cost;

Cost cost_measure(void);
