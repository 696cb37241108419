/* The flight recorder: its tracks, and the reading of them. */
#pragma once

#include "daemon/events/host.h"
#include "daemon/events/recorder/recording.h"
#include "daemon/events/recorder/track.h"

typedef struct Recorder Recorder;

int recorder_new(const EventsHost *host, Recorder **ret);
/* After the pipeline has gone. */
void recorder_free(Recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* From any thread. Sets recording->done later, unless it fails. */
int recorder_read(Recorder *recorder, Recording *recording, Error *error);

Track *recorder_add_track(Recorder *recorder, const char *name);
/* Frees it. */
void recorder_remove_track(Recorder *recorder, Track *track);
