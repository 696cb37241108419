#include <fcntl.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "daemon/containers/host.h"

/* The largest file is Podman's list of containers, at about 700 bytes each. */
#define FILE_SIZE_MAX (4 * MIB)
#define USER_FILE_SIZE_MAX (256 * KIB)

static int host_open(const Host *host, const char *path, int flags) {
        struct open_how how = {
                .flags = flags | O_CLOEXEC,
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
        };

        return negative_errno((int) syscall(SYS_openat2, host->root_fd, path, &how, sizeof(how)));
}

_printf_(2, 0) static char *host_readv(const Host *host, const char *format, va_list arguments) {
        g_autofree char *path = g_strdup_vprintf(format, arguments);
        struct stat st;

        /* Look before opening: a user could have put a link to a device there. */
        _cleanup_close_ int path_fd = host_open(host, path, O_PATH);
        if (path_fd < 0 || fstat(path_fd, &st) < 0 || !S_ISREG(st.st_mode))
                return NULL;
        if (host->owner != 0 && st.st_uid != host->owner)
                return NULL;
        if ((uint64_t) st.st_size > (host->owner == 0 ? FILE_SIZE_MAX : USER_FILE_SIZE_MAX))
                return NULL;

        /* O_NONBLOCK, or a lease on the file would hold the open up. */
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
        _cleanup_close_ int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return NULL;

        g_autofree char *text = g_malloc0(st.st_size + 1);
        return read(fd, text, st.st_size) == st.st_size ? g_steal_pointer(&text) : NULL;
}

char *host_read(const Host *host, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        char *text = host_readv(host, format, arguments);
        va_end(arguments);
        return text;
}

json_object *host_read_json(const Host *host, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = host_readv(host, format, arguments);
        va_end(arguments);
        return text ? json_tokener_parse(text) : NULL;
}

DIR *host_open_directory(const Host *host, const char *path) {
        _cleanup_close_ int fd = host_open(host, path, O_RDONLY | O_DIRECTORY);
        if (fd < 0)
                return NULL;

        DIR *directory = fdopendir(fd);
        if (directory)
                fd_take(&fd);
        return directory;
}

char *host_find_home(const Host *host) {
        g_autofree char *text = host_read(&(Host){ .root_fd = host->root_fd }, "/etc/passwd");
        g_autoptr(FILE) stream = text ? fmemopen(text, strlen(text), "r") : NULL;
        struct passwd entry, *found;
        char strings[4096];

        while (stream && fgetpwent_r(stream, &entry, strings, sizeof(strings), &found) == 0)
                if (entry.pw_uid == host->owner)
                        return g_strdup(entry.pw_dir);
        return NULL;
}

const char *json_member_string(json_object *object, const char *key) {
        json_object *member = json_object_object_get(object, key);

        return json_object_get_string_len(member) > 0 ? json_object_get_string(member) : NULL;
}
