#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "common/near.h"
#include "daemon/events/probes/tracefs.h"

#define MOUNT_POINT "/sys/kernel/tracing"

/* Where the host has not mounted it, the mount is one that is attached nowhere, and ends with its
 * descriptor. */
static int tracefs_open(Error *error) {
        _cleanup_close_ int fd = open(MOUNT_POINT, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct statfs fs;

        if (fd >= 0 && fstatfs(fd, &fs) >= 0 && fs.f_type == TRACEFS_MAGIC)
                return fd_take(&fd);

        _cleanup_close_ int context_fd = fsopen("tracefs", FSOPEN_CLOEXEC);
        int r = context_fd < 0 || fsconfig(context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ?
                        -errno :
                        negative_errno(fsmount(context_fd, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY));
        if (r == -ENODEV)
                return error_set(error, r, "this kernel has no tracefs; it needs CONFIG_FTRACE");
        if (r < 0)
                return error_set(
                        error, r,
                        "tracefs is not at " MOUNT_POINT ", and perfd cannot mount it for itself (%m). "
                        "Run `mount -t tracefs tracefs " MOUNT_POINT "`; in a container, pass it in");
        return r;
}

static char *near_tracepoints(int tracefs_fd, const char *group, const char *name) {
        g_autofree char *whole = g_strconcat(group, ":", name, NULL), *line = NULL, *elsewhere = NULL;
        _cleanup_close_ int fd = openat(tracefs_fd, "available_events", O_RDONLY | O_CLOEXEC);
        g_autoptr(FILE) file = fd >= 0 ? fdopen(fd_take(&fd), "r") : NULL;
        NearNames near = { whole };
        size_t allocated = 0;

        while (file && getline(&line, &allocated, file) > 0) {
                near_names_offer(&near, g_strchomp(line));
                if (!elsewhere && g_str_has_suffix(line, whole + strlen(group)))
                        elsewhere = g_strdup(line);
        }

        g_autofree char *names = near_names_finish(&near);
        return elsewhere ? g_steal_pointer(&elsewhere) : g_steal_pointer(&names);
}

int tracefs_event_id(const char *group, const char *name, uint64_t *ret, Error *error) {
        g_autofree char *path = g_strdup_printf("events/%s/%s/id", group, name);
        char text[32] = {};

        _cleanup_close_ int tracefs_fd = tracefs_open(error);
        if (tracefs_fd < 0)
                return tracefs_fd;

        _cleanup_close_ int fd = openat(tracefs_fd, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 && (errno == ENOENT || errno == ENOTDIR)) {
                g_autofree char *near = near_tracepoints(tracefs_fd, group, name);

                return error_set(error, ENOENT, "the kernel has no tracepoint %s:%s%s%s", group, name,
                                 *near ? NEAR_NAMES_INTRO : "", near);
        }
        if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
                return error_set(error, errno, "cannot read %s in tracefs: %m", path);

        *ret = g_ascii_strtoull(text, NULL, 10);
        return 0;
}
