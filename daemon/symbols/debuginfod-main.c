/* perfd-debuginfod BUILD_ID: writes that build's debug file to its output. It is a program of its own so
 * that perfd neither loads an HTTP client nor talks to the network with its privileges. */

#include <elfutils/debuginfod.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>

#include "common/log.h"
#include "common/privileges.h"

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *position) {
        remove(path);
        return 0;
}

static int fetch(const char *build_id) {
        debuginfod_client *client = debuginfod_begin();
        if (!client)
                return -ENOMEM;

        _cleanup_close_ int fd =
                debuginfod_find_debuginfo(client, (const unsigned char *) build_id, 0, NULL);
        debuginfod_end(client);
        if (fd < 0)
                return fd;

        for (off_t offset = 0;;) {
                ssize_t n = sendfile(STDOUT_FILENO, fd, &offset, INT_MAX);
                if (n <= 0)
                        return negative_errno((int) n);
        }
}

int main(int argc, char *argv[]) {
        char cache[] = "/var/tmp/perfd-debuginfod-XXXXXX";
        Error error;

        if (argc != 2 || privileges_drop(&error) < 0) {
                log_error("%s", argc != 2 ? "This program is run by perfd." : error.message);
                return EINVAL;
        }

        /* The library insists on a cache. perfd keeps its own, which this user cannot write to. */
        if (!mkdtemp(cache))
                return errno;
        setenv("DEBUGINFOD_CACHE_PATH", cache, true);

        int r = fetch(argv[1]);
        nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

        /* libdebuginfod 0.188 leaves a stream open, which a leak check at exit would turn into a failure. */
        _exit(-r);
}
