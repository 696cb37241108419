/* Sends the CPU profile to a Pyroscope server. It reads the store like any other query, on a thread of its
 * own, so an outage is made up for from history and sampling never waits for it. */
#pragma once

#include "daemon/store/store.h"

typedef struct Push Push;

Push *push_new(Store *store, const char *state_dir);
void push_free(Push *push);

/* Starts, changes or stops the push. Does not wait. */
void push_configure(Push *push, const Config *config);
