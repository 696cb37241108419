/* All probes: those of the config, and those that were added while running. */
#pragma once

#include "daemon/events/probes/probe.h"

int probes_new(const EventsHost *host, Recorder *recorder, OffCpu *off_cpu, Probes **ret);
/* Closes the streams. Jobs may still finish afterwards. */
void probes_stop(Probes *probes);
/* After the offload has gone. */
void probes_free(Probes *probes);

/* Probes that stay the same keep their counts. One that cannot be placed waits, and is on the status board.
 */
void probes_configure(Probes *probes, const Config *config);
bool probes_are_none(const Probes *probes);
void probes_sweep(Probes *probes, nsec_t now);
