/* A bounded queue of jobs. It has threads only while it has had work lately, and no one owner can fill it.
 */
#pragma once

#include <pthread.h>

#include "common/macro.h"

typedef struct LaneLimits {
        unsigned threads, threads_an_owner;
        unsigned jobs, jobs_an_owner; /* running or queued */
} LaneLimits;

typedef struct Lane Lane;

Lane *lane_new(LaneLimits limits);
/* Waits for the jobs to finish. */
void lane_free(Lane *lane);

/* Fails with -EBUSY at a limit, unless the job was admitted before and must not be dropped now. */
int lane_submit(Lane *lane, uint64_t owner, bool admitted, void (*run)(void *userdata), void *userdata);
