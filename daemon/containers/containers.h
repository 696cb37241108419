/* Works out which unit, container and pod a cgroup belongs to. */
#pragma once

#include "daemon/sample/sample.h"

/* Reads the container runtimes' files, so it can block: it runs on a helper thread, one call at a time.
 * path is from the hierarchy's root, and the cgroup may be gone. The result is for g_free(). ret_final is
 * false where asking again in a moment may give more, as when a runtime has yet to write its files. */
CgroupLabels *containers_describe(const char *path, Identity id, bool *ret_final);
