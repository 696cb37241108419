/* What the flight recorder has of one event: backward rings, which the kernel overwrites, and which nobody
 * looks at until asked. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/events/recorder/rewind.h"
#include "daemon/events/sampling/tap.h"

typedef struct TrackSizes {
        size_t ring, stack;
} TrackSizes;

TrackSizes track_sizes(const Config *config);

typedef struct Track {
        char *name;
        Stream *stream;
        GPtrArray *last_rings; /* of StreamCopy, from before it was last stopped */
} Track;

Track *track_new(const char *name);
void track_free(Track *track);

/* The tap was opened with those sizes, and must stay open until the track is stopped. */
int track_start(Track *track, StreamSet *streams, const Tap *tap, Error *error);
/* Keeps what the rings hold, since a container's last moments are asked for after it has gone. */
void track_stop(Track *track);

/* Adds all that it has at this moment. */
void track_rewind(const Track *track, Rewind *rewind);
