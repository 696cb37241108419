/* All that perfd measures besides the CPU profile. */
#pragma once

#include "daemon/events/host.h"

typedef struct Events Events;

Events *events_new(const EventsHost *host);
/* Closes the streams. Jobs may still finish afterwards. */
void events_stop(Events *events);
/* After the offload has gone. */
void events_free(Events *events);

/* At start and at each reload. What cannot be had goes on the status board. */
void events_configure(Events *events, const Config *config);

/* About once a second, after a drain. */
void events_sweep(Events *events, nsec_t now);
