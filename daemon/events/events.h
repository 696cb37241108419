/* All that perfd measures besides the CPU profile. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/pipeline/pipeline.h"

typedef struct Events Events;

/* What the collector lends. It all outlives the Events, and belongs to the collector's thread. */
typedef struct EventsHost {
        sd_event *loop;
        Offload *offload;
        StreamSet *streams;
        Pipeline *pipeline;
        const Stages *stages;
        /* Drains the rings and sets the helpers to work, as the timer would. Not from within a drain or a
         * job. */
        void (*turn)(void *userdata);
        void *userdata;
} EventsHost;

Events *events_new(const EventsHost *host);
/* Closes the streams. Jobs may still finish afterwards. */
void events_stop(Events *events);
/* After the offload has gone. */
void events_free(Events *events);

/* At start and at each reload. What cannot be had goes on the status board. */
void events_configure(Events *events, const Config *config);

/* About once a second, after a drain. */
void events_sweep(Events *events, nsec_t now);
