/* Holds open the namespaces in which processes are being made fast. For each fork's record, the kernel makes
 * and destroys an inode for every namespace that nobody has open, which is half of what perfd costs a fork.
 */
#pragma once

#include "daemon/offload/offload.h"
#include "daemon/tasks/thread.h"

typedef struct Holds Holds;

Holds *holds_new(Offload *offload);
/* After the offload has gone. */
void holds_free(Holds *holds);

/* Takes the live namespaces, by inode, every few seconds. */
void holds_sweep(Holds *holds, GHashTable *namespaces);
bool holds_are_none(const Holds *holds);
