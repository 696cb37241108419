/* The event off-cpu: where the threads of chosen cgroups were blocked, weighted by how long. Nothing is
 * loaded while no cgroup is chosen. Why it cannot be had goes on the status board, as OFF_CPU_FEATURE. */
#pragma once

#include "daemon/events/offcpu/intake.h"

#define OFF_CPU_FEATURE "off_cpu"

typedef struct OffCpu OffCpu;

OffCpu *off_cpu_new(const EventsHost *host);
/* A job may still finish afterwards. */
void off_cpu_free(OffCpu *off_cpu);

/* Takes off_cpu_cgroups and bpf. */
void off_cpu_configure(OffCpu *off_cpu, const Config *config);

/* Chooses a cgroup besides those of the config, until its release. It need not exist yet. A hold fails
 * where this host can never have off-CPU time. Neither may be called from within a drain. */
int off_cpu_hold(OffCpu *off_cpu, OffCpuHold *hold, Error *error);
void off_cpu_release(OffCpu *off_cpu, OffCpuHold *hold);

/* About once a second, after a drain. */
void off_cpu_sweep(OffCpu *off_cpu);
