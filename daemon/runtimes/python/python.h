/* CPython 3.11 to 3.13. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeModule python_module;
