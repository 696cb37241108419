/* Reads one cgroup's CPU limit, throttling and pressure from its files. */
#pragma once

#include "common/clock.h"
#include "common/macro.h"

#define V1_CPU_MOUNT "/sys/fs/cgroup/cpu"

typedef struct Limits {
        uint64_t id;        /* 0 if the cgroup has gone */
        int64_t millicores; /* its own limit; 0 for none */
        /* Since it was made. Negative if not known. */
        nsec_t throttled, pressure;
} Limits;

/* v1_mount is where the cpu controller is if it is not in the hierarchy, else NULL. */
Limits limits_read(const char *mount, const char *v1_mount, const char *path, bool with_pressure);
