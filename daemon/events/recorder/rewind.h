/* Goes back in time through the copies of several backward rings at once. */
#pragma once

#include "daemon/perf/stream.h"

typedef struct Rewind Rewind;

/* Hands out the samples of [from, until), on CLOCK_MONOTONIC. */
Rewind *rewind_new(nsec_t from, nsec_t until);
void rewind_free(Rewind *rewind);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rewind, rewind_free)

/* Takes the copy. */
void rewind_add(Rewind *rewind, const char *name, StreamCopy *copy);

/* The newest sample that is left, and the name of its ring; NULL at the end. Both last until the next call.
 */
const char *rewind_next(Rewind *rewind, Record *ret);

/* All samples of the range since this time have been handed out: none was overwritten, and none is left. */
nsec_t rewind_complete_since(const Rewind *rewind);
