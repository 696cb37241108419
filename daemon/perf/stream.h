/* A stream is one event with a ring on every CPU. A StreamSet hands out the records of all its streams in
 * time order. */
#pragma once

#include "common/error.h"
#include "daemon/perf/record.h"
#include "daemon/perf/ring.h"

typedef struct Stream Stream;
typedef struct StreamSet StreamSet;

/* What a drain is about to hand out from one CPU's ring. */
typedef struct StreamPass {
        unsigned cpu;
        nsec_t until;
        unsigned n_samples;
        uint64_t last_count; /* of the last of them, with PERF_SAMPLE_READ */
        bool has_later;      /* records from after until are in the ring already */
        bool was_full;
} StreamPass;

/* An event with write_backward is never drained, and is read with stream_copy(). */
typedef struct StreamSpec {
        const char *name; /* completes "Cannot open" */
        struct perf_event_attr attr;
        size_t ring_size; /* a power of two */
        /* Optional, by CPU: events that are open already, with the attributes from stream_complete_attr().
         * They stay the caller's, since opening or closing a probe can block. */
        const int *fds;
        void *userdata;

        /* The record, and what it points to, last for the call. */
        void (*on_record)(void *userdata, Record *record);
        /* Optional: last touches to each CPU's event before it is enabled. */
        int (*on_open)(void *userdata, unsigned cpu, int fd);
        /* Optional: from here on records may be missing. It comes before the kernel's own lost record, which
         * is only written once there is room again. */
        void (*on_gap)(void *userdata);
        /* Optional: before and after each CPU's records in a drain, even if it has none. */
        void (*on_pass)(void *userdata, const StreamPass *pass);
        void (*on_passed)(void *userdata, unsigned cpu);
} StreamSpec;

/* Adds what every event needs that writes to a stream's ring. */
void stream_complete_attr(struct perf_event_attr *attr, size_t ring_size);

int stream_set_new(StreamSet **ret);
/* Its streams go first. */
void stream_set_free(StreamSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StreamSet, stream_set_free)

/* Readable when a ring may be filling up. */
int stream_set_fd(const StreamSet *set);
/* Takes the wake-ups, and returns whether any of them calls for a drain. */
bool stream_set_is_filling(StreamSet *set);
/* Adds another descriptor's wake-ups to those of the rings, until it is closed. */
int stream_set_watch(StreamSet *set, int fd);

/* Hands out every record from before until, which must have passed. Streams may not come or go meanwhile. */
void stream_set_drain(StreamSet *set, nsec_t until);

/* Opens the streams again on CPUs that have come online. Called every few seconds, after a drain. */
void stream_set_follow_cpus(StreamSet *set);

/* Changes when a CPU has come online. A stream with fds is then its owner's to replace. */
unsigned stream_set_cpu_generation(const StreamSet *set);

/* Shows observer every record of every stream, after the stream's own handler. NULL ends that. */
void stream_set_observe(StreamSet *set,
                        void (*observer)(void *userdata, const Record *record),
                        void *userdata);

/* Records that come by another way, and must take their place in time among those of the rings. */
typedef struct StreamFeed {
        void *userdata;
        /* At the start of a drain. Returns the time of the first record, or INT64_MAX. */
        nsec_t (*begin)(void *userdata, nsec_t until);
        /* Hands out the records from before that time, and returns as begin() does. */
        nsec_t (*advance)(void *userdata, nsec_t before);
} StreamFeed;

/* There is one at most. NULL ends it. */
void stream_set_feed(StreamSet *set, const StreamFeed *feed);

int stream_open(StreamSet *set, const StreamSpec *spec, Stream **ret, Error *error);
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

/* What one CPU's backward ring held at one moment. */
typedef struct StreamCopy {
        unsigned cpu;
        uint64_t sample_type;
        bool overwritten; /* there were older records */
        Ring ring;
        uint64_t words[];
} StreamCopy;

/* For g_free(). NULL where the stream is not open. */
StreamCopy *stream_copy(Stream *stream, unsigned cpu);
