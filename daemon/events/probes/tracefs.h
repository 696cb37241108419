/* What only tracefs knows. Nothing is ever written to it. Can block. */
#pragma once

#include "common/error.h"

/* The config of a PERF_TYPE_TRACEPOINT event. */
int tracefs_event_id(const char *group, const char *name, uint64_t *ret, Error *error);
