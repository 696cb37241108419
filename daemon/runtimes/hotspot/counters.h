/* The counters that a JVM keeps for jstat, unless it was started with -XX:-UsePerfData. */
#pragma once

#include "daemon/runtimes/hotspot/layout.h"

/* The address of its 64-bit value, or 0. */
uint64_t jvm_counter_find(const Layout *layout, Target *target, const char *name);
