/* The flight recorder: backward rings that the kernel overwrites, and that nobody looks at until asked. */
#pragma once

#include "daemon/events/host.h"
#include "daemon/events/recorder/recording.h"
#include "daemon/events/sampling/tap.h"

typedef struct Recorder Recorder;

int recorder_new(const EventsHost *host, Recorder **ret);
/* After the pipeline has gone. */
void recorder_free(Recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* From any thread. Sets recording->done later, unless it fails. */
int recorder_read(Recorder *recorder, Recording *recording, Error *error);

typedef struct TrackSizes {
        size_t ring, stack;
} TrackSizes;

TrackSizes track_sizes(const Config *config);

/* A track is the rings of one tap, which was opened with those sizes. The name and the tap outlive it. */
int recorder_add_track(Recorder *recorder, const char *name, const Tap *tap, Error *error);
/* Does nothing if the tap has no track. */
void recorder_remove_track(Recorder *recorder, const Tap *tap);
