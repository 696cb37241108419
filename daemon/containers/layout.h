/* Where in the cgroup tree systemd and the container runtimes put things.
 *
 * Whoever is given a cgroup can make more below it, under any name. So a name is believed only in a place
 * where nobody but the host's root can make one, or where a runtime's own files give that very path. */
#pragma once

#include "daemon/containers/runtimes.h"

/* The outermost container at or above path. */
bool layout_find_container(int root_fd, const char *path, Placement *ret);

/* The unit of the host's own systemd, for g_free(), or NULL. */
char *layout_find_unit(const char *path);
