/* Stores stack samples of a tap, at a bounded rate.
 *
 * Each CPU samples every Nth hit, and N follows the rate of hits. A sample carries the kernel's count, and
 * weighs the hits since the sample before it. So the weights add up to the count however N changes, and
 * whatever found no room in the ring. The rings are the tap's own, so a flood costs no other event a record.
 */
#pragma once

#include "daemon/events/host.h"
#include "daemon/events/sampling/tap.h"

typedef struct Sampling Sampling;

/* Enables the tap, which must outlive it. event is the name that queries ask for. As with any stream,
 * neither this nor sampling_free() may be called from within a drain. */
int sampling_new(const EventsHost *host, const char *event, const Tap *tap, Sampling **ret, Error *error);
/* Disables the tap. What has not been drained is dropped. */
void sampling_free(Sampling *sampling);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampling, sampling_free)

/* A CPU has come online, so the owner should start again with a new tap. */
bool sampling_is_stale(const Sampling *sampling);
