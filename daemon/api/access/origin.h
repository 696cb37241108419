/* Keeps other sites' pages from borrowing the standing of a browser on this machine. */
#pragma once

#include "daemon/api/access/access.h"

/* Whether a Host header, NAME or NAME:PORT, names this machine. */
bool host_is_ours(const char *host, Transport transport, char *const *allowed_hosts);
/* The same for an Origin header. */
bool origin_is_ours(const char *origin, char *const *allowed_hosts);
