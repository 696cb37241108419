#include <fcntl.h>
#include <string.h>

#include "daemon/symbols/debug-file.h"
#include "daemon/symbols/downloads.h"

#define DEBUG_FOLDER "/usr/lib/debug"

bool build_id_is_valid(const char *text) {
        return strlen(text) >= 4 && text[strspn(text, "0123456789abcdef")] == '\0';
}

static GPtrArray *candidate_paths(const char *binary, const OpenReply *wish) {
        GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
        g_autofree char *folder = g_path_get_dirname(binary);
        const char *id = wish->wanted_build_id, *name = wish->wanted_name;

        if (build_id_is_valid(id))
                g_ptr_array_add(paths, g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2));

        if (!name[0] || strstr(name, ".."))
                return paths;

        /* A file that several debug files share is given by its whole path. */
        if (g_str_has_prefix(name, DEBUG_FOLDER "/"))
                g_ptr_array_add(paths, g_strdup(name));
        else if (!strchr(name, '/')) {
                g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
                g_ptr_array_add(paths, g_build_filename(folder, ".debug", name, NULL));
                g_ptr_array_add(paths, g_build_filename(DEBUG_FOLDER, folder, name, NULL));
        }
        return paths;
}

static int open_candidate(int root_fd, const char *path, uint32_t uid) {
        struct stat st;

        _cleanup_close_ int path_fd = open_in_root(root_fd, path, &st);
        if (path_fd < 0)
                return path_fd;

        /* The binary chose the name, so it must not lead to a file that its user could not read. */
        if (st.st_size == 0 || !((st.st_mode & S_IROTH) || st.st_uid == uid))
                return -EPERM;
        return fd_reopen(path_fd);
}

int debug_file_search(const Locator *binary,
                      bool on_host_only,
                      const OpenReply *wish,
                      const char *download_folder,
                      int (*offer)(void *userdata, int fd),
                      void *userdata) {
        g_autoptr(GPtrArray) paths = candidate_paths(binary->path, wish);
        /* Where perfd is in a container itself, the host's root is that of pid 1. */
        static const char *const roots[] = { NULL, "/", "/proc/1/root" };

        FOREACH_ARRAY (root, roots + on_host_only, paths->len > 0 ? G_N_ELEMENTS(roots) - on_host_only : 0) {
                _cleanup_close_ int root_fd =
                        *root ? open(*root, O_PATH | O_DIRECTORY | O_CLOEXEC) : locator_open_root(binary);
                if (root_fd < 0)
                        continue;

                FOREACH_POINTER (const char, path, paths) {
                        _cleanup_close_ int fd =
                                open_candidate(root_fd, path, *root ? ID_UNKNOWN : binary->uid);

                        int r = fd >= 0 ? offer(userdata, fd) : 0;
                        if (r != 0)
                                return r;
                }
        }

        if (!download_folder || !build_id_is_valid(wish->wanted_build_id))
                return 0;

        g_autofree char *download = download_path(download_folder, wish->wanted_build_id);
        _cleanup_close_ int fd = open(download, O_RDONLY | O_CLOEXEC);
        return fd >= 0 ? offer(userdata, fd) : 0;
}
