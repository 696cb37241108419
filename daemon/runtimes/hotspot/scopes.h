/* Finds which methods are inlined at a place in a compiled method, from what the JVM keeps there for the
 * sake of deoptimisation. */
#pragma once

#include "daemon/runtimes/hotspot/blob.h"

/* Lends the method at an address, or gives NULL. */
typedef Method *(*MethodFinder)(void *userdata, uint64_t address);

/* Gives the blob a site for each of the addresses in it that has none. */
void scopes_add_sites(Blob *blob,
                      const Layout *layout,
                      Target *target,
                      const uint64_t *addresses,
                      size_t n_addresses,
                      MethodFinder find_method,
                      void *userdata);
