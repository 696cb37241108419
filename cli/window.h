/* --seconds: a range that starts now. */
#pragma once

#include "cli/command.h"

/* If --seconds was given: checks that path will answer, waits with a progress bar on a terminal, and sets
 * the query's range. The first SIGINT ends the range early. */
int window_wait(const Invocation *invocation, const char *path, Error *error);
