/* One reading of the flight recorder: what is asked for, then the events, attributed and named. Counted. The
 * collector's thread has it from recorder_read() until it is done. */
#pragma once

#include <stdatomic.h>

#include "common/error.h"
#include "daemon/sample/sample.h"

#define RECORDING_EVENTS_MAX 20000

typedef struct Recording Recording;

typedef struct RecordedEvent {
        Recording *recording;
        const char *name;
        nsec_t time; /* on CLOCK_MONOTONIC */
        uint32_t cpu, tid;
        uint64_t count; /* of the event on this CPU, this one included */

        const TaskLabels *task; /* NULL if the config leaves its cgroup out */
        const CgroupLabels *cgroup;
        const Frame **frames; /* innermost first */
        size_t n_frames;
        bool truncated;
} RecordedEvent;

struct Recording {
        char *event;        /* NULL for all */
        nsec_t from, until; /* Unix time. Narrowed to the range in which no event is missing from a ring. */
        size_t limit;

        atomic_bool done;
        int result;
        Error error;

        nsec_t realtime_offset;
        GPtrArray *events; /* of RecordedEvent, newest first but for those that interrupted one another */
        size_t n_frames;
        unsigned n_undescribed;
        GHashTable *tasks, *cgroups, *frames; /* by key */
        GStringChunk *names;
};

Recording *recording_new(const char *event, nsec_t from, nsec_t until, size_t limit);
Recording *recording_ref(Recording *recording);
void recording_unref(Recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_unref)

bool recording_is_full(const Recording *recording);
/* Adds a copy of the event, for recorded_event_describe() to complete. */
RecordedEvent *recording_add(Recording *recording, const RecordedEvent *event);
void recorded_event_describe(RecordedEvent *event, const Sample *sample);

/* Puts the events in time order, oldest first. */
void recording_sort(Recording *recording);
