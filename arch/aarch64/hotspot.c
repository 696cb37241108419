#include "arch/hotspot.h"

/* The JVM's frames on arm64 are not known, so it has native frames only. */
const HotspotCpu *const arch_hotspot = NULL;
