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

/* At start and at each reload. What cannot be had goes on the status board. */
void events_configure(Events *events, const Config *config);

/* Every few seconds at most, after a drain. */
void events_sweep(Events *events, nsec_t now);
/* Whether there is nothing that needs a drain every second. */
bool events_are_calm(const Events *events);
/* Stores the counters that would wait for a later sweep. */
void events_catch_up(Events *events, nsec_t now);
