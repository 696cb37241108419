/* The BPF programs for off-CPU time, loaded and attached. Counted, so that a sweep can outlast its owner. */
#pragma once

#include "common/error.h"
#include "daemon/events/offcpu/sleeps-abi.h"

typedef struct Sleeps Sleeps;

/* Takes a tenth of a second. No cgroup is chosen yet. */
int sleeps_new(Sleeps **ret, Error *error);
Sleeps *sleeps_ref(Sleeps *sleeps);
void sleeps_unref(Sleeps *sleeps);
/* Takes the programs off the scheduler, whoever still has a reference. */
void sleeps_detach(Sleeps *sleeps);

/* Shared with the running programs. */
volatile SleepControl *sleeps_control(const Sleeps *sleeps);

/* Names a CPU's BPF_OUTPUT event, which must wake its readers at every record. */
int sleeps_set_bell(const Sleeps *sleeps, unsigned cpu, int event_fd);

/* Wakes a poller when that ring is filling up. */
int sleeps_fd(const Sleeps *sleeps, SleepSource source);
/* Appends a copy of each new SleepSample, for g_free(). */
void sleeps_take(Sleeps *sleeps, SleepSource source, GPtrArray *samples);

/* Replaces the set of cgroups. Each takes in those below it. */
void sleeps_choose(const Sleeps *sleeps, const uint64_t *cgroup_ids, size_t n);
/* Samples the threads that are blocked now. It reads their memory, so it can block for ever. */
int sleeps_sweep(const Sleeps *sleeps);
