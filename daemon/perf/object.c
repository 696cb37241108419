#include <string.h>

#include "daemon/perf/object.h"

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
