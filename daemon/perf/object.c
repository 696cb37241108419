#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <string.h>

#include "common/log.h"
#include "daemon/perf/object.h"

_printf_(2, 0) static int on_libbpf_message(enum libbpf_print_level level,
                                            const char *format,
                                            va_list arguments) {
        if (level == LIBBPF_WARN) {
                g_autofree char *message = g_strdup_vprintf(format, arguments);

                log_debug("%s", g_strchomp(message));
        }
        return 0;
}

__attribute__((constructor)) static void quieten_libbpf(void) {
        libbpf_set_print(on_libbpf_message);
}

struct bpf_object *object_open(const BpfObject *object) {
        return bpf_object__open_mem(object->bytes, object->size, NULL);
}

int object_load(struct bpf_object *object) {
        int r = bpf_object__load(object);

        malloc_trim(0); /* libbpf has just been through megabytes of kernel types. */
        return r;
}

int object_attach(const struct bpf_object *object, const char *program, struct bpf_link **ret) {
        *ret = bpf_program__attach(bpf_object__find_program_by_name(object, program));
        return *ret ? 0 : -errno;
}

int object_explain(int r, const char *kernel, Error *error) {
        if (r == -EPERM)
                return error_set(error, r,
                                 "cannot load BPF programs: %m. They need CAP_BPF and CAP_PERFMON.");
        return error_set(error, r, "cannot load BPF programs: %m. They need %s and CONFIG_DEBUG_INFO_BTF.",
                         kernel);
}

int object_iterate(const struct bpf_link *link, void *output, size_t size) {
        _cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(link));
        if (fd < 0)
                return fd;

        /* With nothing written, one read runs the program for a million items. */
        while (read(fd, output, size) < 0)
                if (errno != EAGAIN && errno != EINTR)
                        return -errno;
        return 0;
}

/* From 5.19, reading user memory takes the vmalloc lock, which an interrupt may find its own CPU holding.
 * The fix, d319f344561d, is in 6.4 and 6.1.36. That cannot be found out by trying. */
int object_check_kernel(const struct utsname *kernel, Error *error) {
        /* Debian's release always ends in .0, and its version has the real number. */
        const char *debian = strstr(kernel->version, "Debian ");
        const char *release = debian ? debian + strlen("Debian ") : kernel->release;

        if (strverscmp(release, "5.19") < 0 || strverscmp(release, "6.4") >= 0 ||
            (strverscmp(release, "6.1.36") >= 0 && strverscmp(release, "6.2") < 0))
                return 0;

        return error_set(error, EOPNOTSUPP,
                         "BPF is not used, since it can deadlock Linux %.*s. 6.1.36 and 6.4 have the fix.",
                         (int) strspn(release, "0123456789."), release);
}

int object_check_host(Error *error) {
        struct utsname kernel;

        uname(&kernel);
        return object_check_kernel(&kernel, error);
}
