#include "common/helper.h"
#include "common/macro.h"

static char *find_in_build_tree(const char *name) {
        g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
        if (!self)
                return NULL;

        g_autofree char *folder = g_path_get_dirname(self);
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
