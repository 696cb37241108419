/* Works out where a build of V8 keeps things. It exports much of that for debuggers, as v8dbg_* constants,
 * and the rest follows from its version. */
#pragma once

#include "common/error.h"
#include "daemon/runtimes/v8/capture-abi.h"
#include "daemon/symbols/exports.h"

/* Ends with NULL. */
extern const char *const v8_symbols[];

int v8_layout_find(const Exports *exports, V8Layout *ret, Error *error);
