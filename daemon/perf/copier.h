/* Loads the BPF program that copies user stacks, and pairs its copies with the kernel's samples. */
#pragma once

#include "common/error.h"
#include "daemon/perf/capture.h"
#include "daemon/perf/record.h"

typedef struct Copier Copier;

/* For whole blocks, as a BPF program copies them. */
StackView stack_view_of_copy(uint64_t sp, const uint8_t *blocks, size_t size);

/* For a cpu-clock event of that period. ring_size is a power of two, and is shared by all CPUs. If it
 * announces, a program that is new in its cgroup wakes the reader. */
int copier_new(nsec_t period, size_t ring_size, bool announces, Copier **ret, Error *error);
void copier_free(Copier *copier);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Copier, copier_free)

/* Names the event whose samples get copies on that CPU. */
int copier_attach(const Copier *copier, unsigned cpu, int event_fd);
/* Wakes a poller when the ring is filling up. */
int copier_fd(const Copier *copier);

/* For capture_maps_close(). */
CaptureMaps copier_capture_maps(const Copier *copier);
/* Has the target's program run at each sample of the processes that have one of these keys, but for 0. */
void copier_enter(const Copier *copier, const CaptureKeys *keys, const CaptureTarget *target);

/* A pass spans one drain of the sample rings, and begins after the drain's `until` has passed. */
void copier_begin(Copier *copier);
void copier_end(Copier *copier, nsec_t until);

/* Gives the sample its stack, hints and capture, if there are any. They stay in place until copier_end(). */
void copier_complete(Copier *copier, Record *record);
