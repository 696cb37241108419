#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/api/access/holder.h"

/* A caller who buries the socket under more descriptors than this stays unknown. */
#define DESCRIPTORS_SEARCHED_MAX 100000

typedef struct Search {
        int proc_fd;
        uid_t uid;
        char target[32];
        unsigned budget;
} Search;

/* By uid. A long-lived caller, such as Prometheus, comes back again and again. */
static _Atomic uint32_t last_holders[64];

static int search_process(Search *search, uint32_t pid) {
        char name[16], target[sizeof(search->target)];
        struct stat st;

        snprintf(name, sizeof(name), "%" PRIu32, pid);
        _cleanup_close_ int process_fd = openat(search->proc_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (process_fd < 0 || fstat(process_fd, &st) < 0 || st.st_uid != search->uid)
                return -ESRCH;

        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/fd", process_fd);
        g_autoptr(DIR) descriptors = opendir(path);
        if (!descriptors)
                return -errno;

        for (struct dirent *entry; search->budget > 0 && (entry = readdir(descriptors)); search->budget--) {
                ssize_t n = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target));

                if (n == (ssize_t) strlen(search->target) && memcmp(target, search->target, n) == 0)
                        return fd_take(&process_fd);
        }
        return -ESRCH;
}

static uint32_t newest_pid(void) {
        g_autofree char *text = NULL;

        if (!g_file_get_contents("/proc/loadavg", &text, NULL, NULL) || !strrchr(text, ' '))
                return 0;
        return strtoul(strrchr(text, ' '), NULL, 10);
}

/* Pids wrap around, and so does the unsigned distance from the newest. */
static int compare_age(const void *a, const void *b, void *userdata) {
        uint32_t newest = *(const uint32_t *) userdata;
        uint32_t x = newest - *(const uint32_t *) a, y = newest - *(const uint32_t *) b;

        return (x > y) - (x < y);
}

int socket_holder_open(uid_t uid, uint64_t inode) {
        _Atomic uint32_t *last_holder = &last_holders[uid % G_N_ELEMENTS(last_holders)];
        g_autoptr(DIR) proc = opendir("/proc");
        if (!proc)
                return -errno;

        Search search = { dirfd(proc), uid, .budget = DESCRIPTORS_SEARCHED_MAX };
        snprintf(search.target, sizeof(search.target), "socket:[%" PRIu64 "]", inode);

        int fd = search_process(&search, *last_holder);
        if (fd >= 0)
                return fd;

        g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
        for (struct dirent *entry; (entry = readdir(proc));) {
                uint32_t pid = strtoul(entry->d_name, NULL, 10);

                if (pid > 0)
                        g_array_append_val(pids, pid);
        }

        /* Youngest first, since most callers are commands that have just started. */
        g_array_sort_with_data(pids, compare_age, &(uint32_t){ newest_pid() });
        search.budget = DESCRIPTORS_SEARCHED_MAX;
        FOREACH_ARRAY (pid, (uint32_t *) pids->data, pids->len) {
                fd = search_process(&search, *pid);
                if (fd >= 0) {
                        *last_holder = *pid;
                        return fd;
                }
        }
        return -ESRCH;
}
