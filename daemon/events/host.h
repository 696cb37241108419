/* What the collector lends. It all outlives the Events, and belongs to the collector's thread. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/pipeline/pipeline.h"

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
        bool may_use_bpf;
} EventsHost;

/* Whether a BPF program could go through all the host's threads, and tell their cgroups. */
int host_check_thread_walk(const EventsHost *host, Error *error);

/* The cgroup of a sample, or 0 if it is not known yet. */
uint64_t host_sampled_cgroup(const EventsHost *host, const Record *record);

/* The folder that perf_event_open() takes for the cgroup at this path. */
char *hierarchy_perf_folder(const Hierarchy *hierarchy, const char *path);

/* Tells the store that the event was sampled from *covered_until, which moves on to until. */
void host_cover(const EventsHost *host, unsigned event, nsec_t *covered_until, nsec_t until);

typedef struct CgroupMatch {
        char *path;
        uint64_t id;
} CgroupMatch;

/* Of CgroupMatch, and no more than limit: the cgroups that fit these shell patterns. For a helper thread. */
GArray *cgroup_matches_find(const char *mount, char **patterns, size_t limit);
