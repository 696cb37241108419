/* Loads a capture program, for the stack copier to call. */
#pragma once

#include "daemon/perf/object.h"

/* Descriptors of the copier's maps, which may outlive it. */
typedef struct CaptureMaps {
        int ring, inputs, programs;
} CaptureMaps;

void capture_maps_close(CaptureMaps *maps);

/* Can take a second. The program stays for as long as the copier does. */
int capture_load(const CaptureMaps *maps, unsigned index, const BpfObject *object);
