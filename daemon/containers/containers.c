#include <fcntl.h>

#include "daemon/containers/containers.h"
#include "daemon/containers/describe.h"
#include "daemon/status/status.h"

/* The root of pid 1 is the host's, also where perfd has a mount namespace of its own. */
static int open_host_root(void) {
        int fd = open("/proc/1/root", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0) {
                status_feature_on("container_names");
                return fd;
        }

        status_feature_off("container_names",
                           "cannot open /proc/1/root (%s), so containers may show under their short ids: "
                           "give perfd CAP_SYS_PTRACE, and no AppArmor or SELinux confinement",
                           g_strerror(errno));
        return open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

CgroupLabels *containers_describe(const char *path, Identity id, bool *ret_final) {
        _cleanup_close_ int root_fd = open_host_root();

        return cgroup_describe(root_fd, path, id, ret_final);
}
