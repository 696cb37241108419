/* Looks up symbols by name. */
#pragma once

#include "daemon/worker/protocol.h"

/* Fills the reply to REQUEST_EXPORTS. names holds strings one after another, and then an empty one. */
void exports_answer(int fd, const char *names, GByteArray *reply);
