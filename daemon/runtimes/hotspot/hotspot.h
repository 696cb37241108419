/* Java, and whatever else runs on the HotSpot JVM. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeModule hotspot_module;
