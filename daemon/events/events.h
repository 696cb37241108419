/* All that perfd measures besides the CPU profile. */
#pragma once

#include "daemon/events/probes/probes.h"

typedef struct Events Events;

/* Even after a failure there is an Events to stop and free. */
int events_new(const EventsHost *host, Events **ret);
/* Closes the streams. Jobs may still finish afterwards. */
void events_stop(Events *events);
/* After the offload has gone. */
void events_free(Events *events);

Probes *events_probes(const Events *events);

/* From any other thread, before reading recent counters. Waits briefly for those that are stored only now
 * and then. */
void events_catch_up(Events *events);

/* At start and at each reload. What cannot be had goes on the status board. */
void events_configure(Events *events, const Config *config);

/* About once a second, after a drain. */
void events_sweep(Events *events, nsec_t now);
