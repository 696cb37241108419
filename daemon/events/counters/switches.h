/* Context switches by CPU and by cgroup, from the counts that the scheduler keeps anyway. A perf event for
 * them, even one that is off, slows every switch on the host by several per cent. */
#pragma once

#include "daemon/events/host.h"

typedef struct Switches Switches;

/* switches_take_cgroups() needs by_cgroup. */
int switches_new(const EventsHost *host, bool by_cgroup, Switches **ret, Error *error);
void switches_free(Switches *switches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Switches, switches_free)

/* Those since the last call. The first call only starts the count, and needs the CPU online. */
uint64_t switches_take_cpu(Switches *switches, unsigned cpu);

typedef void (*SwitchesVisit)(void *userdata, uint64_t cgroup_id, uint64_t n);

/* Shares out what switches_take_cpu() has given. That walks every thread, so unless in_full, it may be left
 * for a later call. */
void switches_take_cgroups(
        Switches *switches, nsec_t now, bool in_full, SwitchesVisit visit, void *userdata);
