/* Names one frame of the JVM's generated code, and finds its caller. */
#pragma once

#include "daemon/runtimes/hotspot/jvm.h"
#include "daemon/runtimes/runtime.h"

/* The unwinder's address must be in the code cache. */
RuntimeStep jvm_step(Lookup *lookup, RuntimeWalk *walk);
