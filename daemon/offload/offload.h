/* Runs what may block, for ever even, on threads that the collector can abandon. */
#pragma once

#include "common/clock.h"
#include "common/macro.h"

typedef struct Offload Offload;
typedef struct Job Job;

/* What a job can get stuck on. Jobs of one lane run one at a time, so a dead disk ties up one thread. */
typedef enum LaneKind {
        LANE_DEVICE = 1,
        LANE_PROCESS,
        LANE_CGROUPS,
        LANE_CONTAINERS,
        LANE_KERNEL,
        LANE_WORKER,
        LANE_DETAIL,
        LANE_DOWNLOADS,
        LANE_CAPTURE,
        LANE_PROBES,
} LaneKind;

#define LANE(kind, number) ((uint64_t) (kind) << 56 ^ (uint64_t) (number))

/* The first member of a job's own struct. */
struct Job {
        uint64_t lane;
        bool slow;    /* expected to take long, so other lanes get a thread of their own at once */
        bool routine; /* it could as well have run a second later: what it reads is not about to go */
        /* On a helper thread. Touches nothing that the collector may change or free. */
        void (*run)(Job *job);
        /* On the collector's thread, later, and also if the job was refused and never ran. Frees the job. */
        void (*finish)(Job *job);
};

int offload_new(Offload **ret);
/* Finishes the jobs that have not started, and abandons those that are stuck. */
void offload_free(Offload *offload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Offload, offload_free)

/* Queues the job. A lane that is stuck or full refuses it. */
void offload_submit(Offload *offload, Job *job);
/* Sets a thread to work on what is queued. Called after a batch of submissions, and now and then. */
void offload_start(Offload *offload);

/* Whether all jobs since the last call were routine. */
bool offload_take_calm(Offload *offload);

/* Becomes readable when a batch is done. Edge-triggered: it is never read. */
int offload_fd(const Offload *offload);
/* Calls finish() on the jobs that are done, and returns how many they were. */
unsigned offload_collect(Offload *offload);
