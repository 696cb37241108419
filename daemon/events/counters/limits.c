#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/events/counters/limits.h"

/* The number that follows key, or -1. */
static int64_t read_number(const char *folder, const char *file, const char *key, int64_t *ret_next) {
        g_autofree char *path = g_strconcat(folder, "/", file, NULL);
        char text[1024], *end;

        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
        if (size <= 0)
                return -1;
        text[size] = '\0';

        const char *start = strstr(text, key);
        if (!start || !g_ascii_isdigit(start[strlen(key)]))
                return -1;

        int64_t number = g_ascii_strtoll(start + strlen(key), &end, 10);
        if (ret_next)
                *ret_next = g_ascii_strtoll(end, NULL, 10);
        return number;
}

Limits limits_read(const char *mount, const char *v1_mount, const char *path, bool with_pressure) {
        g_autofree char *folder = g_strconcat(mount, path, NULL);
        Limits limits = { .throttled = -1, .pressure = -1 };
        int64_t quota, period = 0;
        struct stat st;

        if (stat(folder, &st) < 0)
                return limits;
        limits.id = st.st_ino;
        if (with_pressure)
                limits.pressure = read_number(folder, "cpu.pressure", "total=", NULL) * NSEC_PER_USEC;

        if (v1_mount) {
                g_autofree char *v1_folder = g_strconcat(v1_mount, path, NULL);

                quota = read_number(v1_folder, "cpu.cfs_quota_us", "", NULL);
                if (quota > 0) {
                        period = read_number(v1_folder, "cpu.cfs_period_us", "", NULL);
                        limits.throttled = read_number(v1_folder, "cpu.stat", "throttled_time ", NULL);
                }
        } else {
                quota = read_number(folder, "cpu.max", "", &period);
                if (quota > 0)
                        limits.throttled =
                                read_number(folder, "cpu.stat", "throttled_usec ", NULL) * NSEC_PER_USEC;
        }

        if (quota > 0 && period > 0)
                limits.millicores = MAX(quota * 1000 / period, 1);
        return limits;
}
