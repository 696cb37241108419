#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/helper.h"
#include "daemon/symbols/downloads.h"

#define FOLDER_SIZE_MAX GIB

typedef struct Download {
        char *path;
        struct stat st;
} Download;

char *download_path(const char *folder, const char *build_id) {
        return g_strconcat(folder, "/", build_id, ".debug", NULL);
}

static int newest_first(const void *a, const void *b) {
        return CMP(timespec_to_nsec(((const Download *) b)->st.st_mtim),
                   timespec_to_nsec(((const Download *) a)->st.st_mtim));
}

static void prune(const char *folder) {
        g_autoptr(GArray) downloads = g_array_new(false, false, sizeof(Download));
        g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
        uint64_t size = 0;

        for (const char *name; entries && (name = g_dir_read_name(entries));) {
                Download download = { g_build_filename(folder, name, NULL) };

                stat(download.path, &download.st);
                g_array_append_val(downloads, download);
        }

        g_array_sort(downloads, newest_first);
        FOREACH_ARRAY (download, (Download *) downloads->data, downloads->len) {
                size += download->st.st_size;
                if (size > FOLDER_SIZE_MAX)
                        unlink(download->path);
                g_free(download->path);
        }
}

static int run_fetcher(const char *urls, const char *build_id, int output_fd) {
        g_autofree char *servers = g_strconcat("DEBUGINFOD_URLS=", urls, NULL);
        const char *environment[] = { servers, "DEBUGINFOD_MAXSIZE=536870912", "DEBUGINFOD_MAXTIME=600",
                                      NULL };
        int status;

        pid_t pid = helper_spawn((const char *[]){ "perfd-debuginfod", build_id, NULL }, environment,
                                 output_fd, STDOUT_FILENO);
        if (pid < 0)
                return pid == -ENOENT ? -ENOPKG : pid;
        if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
                return -errno;
        return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int download_debug_file(const char *folder, const char *urls, const char *build_id) {
        g_autofree char *path = download_path(folder, build_id),
                        *partial = g_build_filename(folder, "partial", NULL);

        if (g_mkdir_with_parents(folder, 0700) < 0)
                return -errno;

        unlink(partial);
        _cleanup_close_ int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return -errno;

        int r = run_fetcher(urls, build_id, fd)   ?:
                        negative_errno(fsync(fd)) ?:
                                                    negative_errno(rename(partial, path));
        unlink(partial);
        prune(folder);
        return r;
}
