/* A stream is one event with a ring on every CPU. A StreamSet hands out the records of all its streams in
 * time order. */
#pragma once

#include "common/error.h"
#include "daemon/perf/record.h"

typedef struct Stream Stream;
typedef struct StreamSet StreamSet;

typedef struct StreamSpec {
        const char *name; /* completes "Cannot open" */
        struct perf_event_attr attr;
        size_t ring_size; /* a power of two */
        void *userdata;

        /* The record, and what it points to, last for the call. */
        void (*on_record)(void *userdata, Record *record);
        /* Optional: last touches to each CPU's event before it is enabled. */
        int (*on_open)(void *userdata, unsigned cpu, int fd);
        /* Optional: from here on records may be missing. It comes before the kernel's own lost record, which
         * is only written once there is room again. */
        void (*on_gap)(void *userdata);
} StreamSpec;

int stream_set_new(StreamSet **ret);
/* Its streams go first. */
void stream_set_free(StreamSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StreamSet, stream_set_free)

/* Readable when a ring is filling up. */
int stream_set_fd(const StreamSet *set);
/* Adds another descriptor's wake-ups to those of the rings, until it is closed. */
int stream_set_watch(StreamSet *set, int fd);

/* Hands out every record from before until, which must have passed. Streams may not come or go meanwhile. */
void stream_set_drain(StreamSet *set, nsec_t until);

/* Opens the streams again on CPUs that have come online. Called about once a second, after a drain. */
void stream_set_follow_cpus(StreamSet *set);

int stream_open(StreamSet *set, const StreamSpec *spec, Stream **ret, Error *error);
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)
