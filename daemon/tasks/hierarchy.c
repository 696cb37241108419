#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/status/status.h"
#include "daemon/tasks/hierarchy.h"
#include "daemon/tasks/procfs.h"

#define SCAN_MAX 100000

static bool hierarchy_try(Hierarchy *hierarchy, const char *mount, long magic) {
        struct statfs fs;
        struct stat st;

        if (statfs(mount, &fs) < 0 || fs.f_type != magic || stat(mount, &st) < 0)
                return false;

        hierarchy->mount = st.st_ino == ROOT_CGROUP_ID ? mount : NULL;
        hierarchy->dev = st.st_dev;
        hierarchy->is_v2 = magic == CGROUP2_SUPER_MAGIC;
        return true;
}

Hierarchy hierarchy_detect(void) {
        Hierarchy hierarchy = { .is_v2 = true };
        g_autofree char *own = NULL;

        if (!hierarchy_try(&hierarchy, "/sys/fs/cgroup", CGROUP2_SUPER_MAGIC) &&
            !hierarchy_try(&hierarchy, "/sys/fs/cgroup/unified", CGROUP2_SUPER_MAGIC))
                hierarchy_try(&hierarchy, "/sys/fs/cgroup/systemd", CGROUP_SUPER_MAGIC);

        g_file_get_contents("/proc/self/cgroup", &own, NULL, NULL);
        hierarchy.has_perf_events =
                hierarchy.is_v2 && own &&
                !g_regex_match_simple("^\\d+:[^:]*perf_event", own, G_REGEX_MULTILINE, 0);
        hierarchy.proc_is_usable =
                hierarchy.mount && procfs_own_namespace(NAMESPACE_CGROUP).inode == HOST_CGROUP_NAMESPACE;

        if (hierarchy.mount)
                status_feature_on("cgroup_paths");
        else
                status_feature_off(
                        "cgroup_paths",
                        "the host's cgroup tree is not at /sys/fs/cgroup, so cgroups that are older than "
                        "perfd have no path or container. In a container, use --cgroupns=host.");
        return hierarchy;
}

char *hierarchy_find_task(const Hierarchy *hierarchy, const char *text, uint64_t *ret_id) {
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

        STRV_FOREACH (line, lines) {
                g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
                struct stat st;

                if (g_strv_length(fields) != 3 ||
                    !g_str_equal(fields[1], hierarchy->is_v2 ? "" : "name=systemd"))
                        continue;

                g_autofree char *folder = g_strconcat(hierarchy->mount, fields[2], NULL);
                if (stat(folder, &st) < 0)
                        return NULL;
                *ret_id = st.st_ino;
                return g_strdup(fields[2]);
        }
        return NULL;
}

GHashTable *hierarchy_scan(const Hierarchy *hierarchy) {
        GHashTable *paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_autoptr(GQueue) unread = g_queue_new(); /* of paths in the table */
        char *root = g_strdup("/");

        g_hash_table_insert(paths, GSIZE_TO_POINTER(ROOT_CGROUP_ID), root);

        for (const char *path = root; path && g_hash_table_size(paths) < SCAN_MAX;
             path = g_queue_pop_head(unread)) {
                g_autofree char *folder = g_strconcat(hierarchy->mount, path, NULL);
                g_autoptr(DIR) entries = opendir(folder);

                for (const struct dirent *entry; entries && (entry = readdir(entries));) {
                        /* . and .. are in the table already, or lie outside the hierarchy. */
                        if (entry->d_type != DT_DIR || g_str_equal(entry->d_name, "..") ||
                            g_hash_table_contains(paths, GSIZE_TO_POINTER(entry->d_ino)))
                                continue;

                        char *child = g_build_filename(path, entry->d_name, NULL);
                        g_hash_table_insert(paths, GSIZE_TO_POINTER(entry->d_ino), child);
                        g_queue_push_tail(unread, child);
                }
        }
        return paths;
}
