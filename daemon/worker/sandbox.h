/* Takes from the worker all that it does not need in order to read the descriptors it is given. */
#pragma once

#include "common/error.h"

/* background lowers its priority too. */
int sandbox_enter(bool background, Error *error);
