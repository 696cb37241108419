/* Takes samples of blocked time to the pipeline, in step with the rings, and keeps their rate in bounds. */
#pragma once

#include "daemon/events/host.h"
#include "daemon/events/offcpu/sleeps.h"

typedef struct SleepIntake SleepIntake;

typedef struct OffCpuHold {
        const char *cgroup;
        uint64_t count; /* of the samples in it and below it */
} OffCpuHold;

/* sleeps must outlive it, and so must holds, an array of OffCpuHold. */
int sleep_intake_new(
        const EventsHost *host, Sleeps *sleeps, const GPtrArray *holds, SleepIntake **ret, Error *error);
void sleep_intake_free(SleepIntake *intake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SleepIntake, sleep_intake_free)
