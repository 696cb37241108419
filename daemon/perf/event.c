#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "daemon/perf/event.h"

int event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int group_fd) {
        struct perf_event_attr sized = *attr;
        unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);

        sized.size = sizeof(sized);
        return negative_errno((int) syscall(SYS_perf_event_open, &sized, cgroup_fd >= 0 ? cgroup_fd : -1,
                                            cpu, group_fd >= 0 ? group_fd : -1, flags));
}

int kernel_setting_read(const char *name, int64_t *ret) {
        g_autofree char *path = g_build_filename("/proc/sys/kernel", name, NULL), *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL))
                return -ENOENT;
        *ret = g_ascii_strtoll(text, NULL, 10);
        return 0;
}

int event_explain(int r, const char *what, Error *error) {
        int64_t paranoid = 0;

        switch (r) {
        case -EACCES:
        case -EPERM:
                kernel_setting_read("perf_event_paranoid", &paranoid);
                return error_set(error, r,
                                 "Cannot open %s: %m. Run perfd as root or give it %s; in a container, the "
                                 "seccomp profile must allow perf_event_open.",
                                 what,
                                 paranoid > 2 ? "CAP_SYS_ADMIN (CAP_PERFMON is enough where "
                                                "kernel.perf_event_paranoid is 2 or less)" :
                                                "CAP_PERFMON");
        case -ENOSYS:
                return error_set(
                        error, r,
                        "Cannot open %s: this kernel has no perf events. It needs CONFIG_PERF_EVENTS.",
                        what);
        case -EMFILE:
                return error_set(error, r, "Cannot open %s: %m. Raise LimitNOFILE= or `ulimit -n`.", what);
        case -E2BIG:
                return error_set(error, r,
                                 "Cannot open %s: the kernel is too old. perfd needs Linux 5.10 or later.",
                                 what);
        default:
                return error_set(error, r, "Cannot open %s: %m", what);
        }
}

unsigned cpu_count_possible(void) {
        g_autofree char *ranges = NULL;

        if (!g_file_get_contents("/sys/devices/system/cpu/possible", &ranges, NULL, NULL))
                return sysconf(_SC_NPROCESSORS_CONF);

        /* The list ascends, as in 0-3,8-11. */
        const char *last = strrchr(g_strdelimit(ranges, ",", '-'), '-');
        return strtoul(last ? last + 1 : ranges, NULL, 10) + 1;
}

unsigned cpu_count_online(void) {
        return sysconf(_SC_NPROCESSORS_ONLN);
}
