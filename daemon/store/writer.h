/* The thread that takes heads from the shelf to history, and looks after history. It sleeps until the
 * collector or a query wakes it. */
#pragma once

#include "daemon/store/shelf.h"

typedef struct Writer Writer;

/* Puts what the journal holds on the shelf. Fails only if another perfd has the directory. */
int writer_start(Shelf *shelf, Writer **ret, Error *error);
/* Writes out the open head up to its checkpoint, and all others. */
void writer_stop(Writer *writer);
