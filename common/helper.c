#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>

#include "common/helper.h"
#include "common/macro.h"

static char *find_in_build_tree(const char *name) {
        g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
        if (!self)
                return NULL;

        g_autofree char *folder = g_path_get_dirname(self);
        struct stat st;

        /* A copy of perfd in /tmp must not run what anyone has put there. */
        if (stat(folder, &st) < 0 || (st.st_mode & S_IWOTH))
                return NULL;

        g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

        for (const char *entry = "."; entry && entries; entry = g_dir_read_name(entries)) {
                g_autofree char *path = g_build_filename(folder, entry, name, NULL);

                if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
                        return g_steal_pointer(&path);
        }
        return NULL;
}

char *helper_path(const char *name) {
        return find_in_build_tree(name) ?: g_build_filename(PERFD_LIBEXECDIR, name, NULL);
}

pid_t helper_spawn(const char *const *arguments, const char *const *environment, int fd, int child_fd) {
        g_auto(GStrv) variables = g_environ_setenv(g_strdupv((char **) environment), "JOURNAL_STREAM",
                                                   g_getenv("JOURNAL_STREAM") ?: "", true);
        g_autofree char *path = helper_path(arguments[0]);
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        sigset_t none;
        pid_t pid;

        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, fd, child_fd);
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

        /* Out of reach of a terminal's Ctrl-C, and with none of perfd's signals blocked. */
        sigemptyset(&none);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

        int r = posix_spawn(&pid, path, &actions, &attributes, (char **) arguments, variables);
        posix_spawn_file_actions_destroy(&actions);
        posix_spawnattr_destroy(&attributes);
        return r != 0 ? -r : pid;
}
