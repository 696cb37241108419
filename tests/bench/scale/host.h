/* A made-up host whose every CPU is busy with copies of real programs. */
#pragma once

#include "tests/bench/scale/kernel.h"

typedef struct HostSize {
        unsigned n_cpus, n_processes;
        GArray *cgroups; /* of CgroupMatch */
} HostSize;

/* The collector must have opened its events on the CPUs. */
void host_start(HostSize size, FakeCpu *cpus, GPtrArray *originals);
/* Writes the records that are due. */
void host_step(void);
/* Records that found no room. */
uint64_t host_lost(void);
