/* Remembers the identities of the host's own binaries for as long as inotify reports no change, so that a
 * new process need not wait for a helper to stat() its files. */
#pragma once

#include "daemon/symbols/locate.h"

typedef struct Identities Identities;

/* Without inotify it remembers nothing. */
Identities *identities_new(void);
void identities_free(Identities *identities);

/* NULL if it is not known. now is the start of this turn of the collector. */
const FileIdentity *identities_find(Identities *identities, const MappedFile *file, nsec_t now);

typedef struct IdentityWatch {
        int inotify_fd, number;
        unsigned generation;
} IdentityWatch;

/* The three steps of adding one. The second can block, and is for a helper thread. */
IdentityWatch identities_prepare(const Identities *identities);
void identity_watch_start(IdentityWatch *watch, const Located *located);
void identities_add(Identities *identities, const IdentityWatch *watch, const FileIdentity *identity);
