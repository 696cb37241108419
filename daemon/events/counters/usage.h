/* Follows how much the cgroups that use the CPU are held back: by their limits, and by each other. */
#pragma once

#include "daemon/events/host.h"

typedef struct Usage Usage;

/* Learns which cgroups are active from the samples of all streams. */
Usage *usage_new(const EventsHost *host);
void usage_stop(Usage *usage);
/* After the offload has gone. */
void usage_free(Usage *usage);

void usage_sweep(Usage *usage, nsec_t now);
