/* Context switches by CPU and by cgroup, from the counts that the scheduler keeps anyway. A perf event for
 * them, even one that is off, slows every switch on the host by several per cent. */
#pragma once

#include "daemon/events/host.h"

typedef struct Switches Switches;

int switches_new(const EventsHost *host, bool by_cgroup, Switches **ret, Error *error);
void switches_free(Switches *switches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Switches, switches_free)

/* Those since the last call. The first call only starts the count, and needs the CPU online. */
uint64_t switches_take_cpu(Switches *switches, unsigned cpu);

typedef void (*SwitchesVisit)(void *userdata, uint64_t cgroup_id, uint64_t n, nsec_t since);

/* How long ago the threads may have been read. With many threads it is longer, but for the last. */
typedef enum Freshness {
        FRESHNESS_RELAXED,
        FRESHNESS_SECOND,
        FRESHNESS_NOW,
} Freshness;

/* Never without by_cgroup. */
bool switches_are_due(const Switches *switches, nsec_t now, Freshness freshness);
/* Shares out what switches_take_cpu() has given. That walks every thread, so it is for when they are due. */
void switches_take_cgroups(Switches *switches, nsec_t now, SwitchesVisit visit, void *userdata);
