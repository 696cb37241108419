/* What a sample's capture proves about the code and the methods on its stack. */
#pragma once

#include "daemon/perf/record.h"
#include "daemon/runtimes/hotspot/capture-abi.h"

/* Lasts for a walk. Zero for a sample with no capture. */
typedef struct Evidence {
        const JvmSighting *sightings;
        uint32_t n_sightings, next, n_misses;
        uint32_t n_unloads; /* as in JvmCapture */
        bool is_whole;      /* so what it lacks was not there */
} Evidence;

Evidence evidence_of(const Capture *capture);

/* Whether the compiled method or the Method with that id was there at the time of the sample. */
bool evidence_shows(Evidence *evidence, uint32_t id);
