/* Owns the stages from the rings to the store, and drives them from the event loop. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/events/events.h"

typedef struct Collector Collector;

/* Comes before all else, so that a lack of privilege is reported as such and not as its consequences. */
int collector_check_host(Error *error);

int collector_new(sd_event *event, const Config *config, Store *store, Collector **ret, Error *error);
/* Hands the store the samples that are still on their way. */
void collector_free(Collector *collector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collector, collector_free)

Events *collector_events(const Collector *collector);

/* After a failure, the old settings are still running. */
int collector_reload(Collector *collector, const Config *config, Error *error);
