/* Call trees in the pprof format, not yet gzipped. They hold names and lines, and no addresses. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/query/query.h"

/* A whole profile, with each group's labels on its samples. */
GBytes *profile_to_pprof(const Profile *profile);

/* For a receiver with limits, which is told the labels apart. */
typedef struct PprofPart {
        size_t next_node; /* where to start; moved past what was written */
        size_t samples_max, size_max;
        nsec_t time;
} PprofPart;

/* As much of one group as fits, and at least one stack. */
GBytes *profile_to_pprof_part(const Profile *profile, PprofPart *part);

/* What Pyroscope knows an event by: process_cpu for cpu. */
char *event_to_profile_name(const char *event);
/* The name of its values, which may hold no dash or colon. */
char *event_to_sample_type(const char *event);

void message_append(GString *output, const ProtobufCMessage *message);
