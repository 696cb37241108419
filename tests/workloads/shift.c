/* shift SECONDS: burns CPU in before(), in new namespaces in unshared(), and back in the old ones in
 * returned(). After each, it prints a line and waits for one. */

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "burn.h"

static double seconds;

#define PHASE(name)                                                                                         \
        FRAME static void name(void) {                                                                      \
                BURN(seconds);                                                                              \
                puts(#name);                                                                                \
                fflush(stdout);                                                                             \
                getchar();                                                                                  \
        }

PHASE(before)
PHASE(unshared)
PHASE(returned)

int main(int argc, char *argv[]) {
        int old[] = { open("/proc/self/ns/cgroup", O_RDONLY), open("/proc/self/ns/ipc", O_RDONLY),
                      open("/proc/self/ns/net", O_RDONLY), open("/proc/self/ns/uts", O_RDONLY),
                      open("/proc/self/ns/mnt", O_RDONLY) };

        seconds = atof(argv[1]);
        before();

        if (unshare(CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS) < 0)
                return 1;
        unshared();

        for (size_t i = 0; i < sizeof(old) / sizeof(old[0]); i++)
                if (setns(old[i], 0) < 0)
                        return 1;
        returned();
        return 0;
}
