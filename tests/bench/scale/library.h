/* Real samples of real programs, for the made-up host to replay. They are kept in shared memory, which does
 * not count as the collector's. */
#pragma once

#include "daemon/tasks/procfs.h"

typedef struct Take {
        bool in_kernel;
        uint64_t registers[__builtin_popcountll(ARCH_PERF_REGISTERS)];
        StackView stack;
        size_t chain_length;
        uint64_t chain[];
} Take;

typedef struct Original {
        TaskSnapshot snapshot;
        GPtrArray *takes;
} Original;

/* Of Original: the processes of a cgroup that were sampled often in that time. */
GPtrArray *library_record(const char *cgroup_folder, nsec_t duration);
