/* The events that the config samples with stacks. */
#pragma once

#include "daemon/events/host.h"

typedef struct SampledEvents SampledEvents;

SampledEvents *sampled_events_new(const EventsHost *host);
void sampled_events_free(SampledEvents *events);

/* Those that stay are not interrupted. One that cannot be had goes on the status board. */
void sampled_events_configure(SampledEvents *events, char **names);
/* Follows CPUs that come online. */
bool sampled_events_are_none(const SampledEvents *events);
void sampled_events_sweep(SampledEvents *events);
