/* Puts a cgroup's labels together from its path and the runtimes' files. */
#pragma once

#include "daemon/sample/sample.h"

/* As containers_describe(), for the host whose files are below root_fd. */
CgroupLabels *cgroup_describe(int root_fd, const char *path, Identity id, bool *ret_final);
