#include <fcntl.h>

#include "daemon/containers/containers.h"
#include "daemon/containers/describe.h"
#include "daemon/status/status.h"

CgroupLabels *containers_describe(const char *path, Identity id, bool *ret_final) {
        /* The root of pid 1 is the host's, also where perfd has a mount namespace of its own. */
        _cleanup_close_ int root_fd = open("/proc/1/root", O_PATH | O_DIRECTORY | O_CLOEXEC);
        int refusal = root_fd < 0 ? errno : 0;
        if (refusal)
                root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

        CgroupLabels *labels = cgroup_describe(root_fd, path, id, ret_final);
        if (refusal && !*ret_final)
                status_feature_off("container_names",
                                   "cannot open /proc/1/root (%s), so some containers show under their ids. "
                                   "Give perfd CAP_SYS_PTRACE, and no AppArmor or SELinux profile.",
                                   g_strerror(refusal));
        return labels;
}
