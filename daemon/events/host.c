#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/events/host.h"

int host_check_thread_walk(const EventsHost *host, Error *error) {
        const Hierarchy *hierarchy = cgroups_hierarchy(host->stages->cgroups);

        if (!host->may_use_bpf)
                return error_set(error, EOPNOTSUPP, "it needs BPF, and bpf is off in the config.");
        if (!hierarchy->mount || !hierarchy->is_v2)
                return error_set(error, EOPNOTSUPP,
                                 "it needs the host's cgroup v2 tree under /sys/fs/cgroup.");
        if (procfs_own_namespace(NAMESPACE_PID).inode != HOST_PID_NAMESPACE)
                return error_set(error, EOPNOTSUPP,
                                 "it needs the host's pid namespace; in a container, use --pid=host.");
        return 0;
}

uint64_t host_sampled_cgroup(const EventsHost *host, const Record *record) {
        Tasks *tasks = host->stages->tasks;

        return tasks_sampled_cgroup(tasks, record) ?: tasks_sampled(tasks, record, record->time)->cgroup_id;
}

char *hierarchy_perf_folder(const Hierarchy *hierarchy, const char *path) {
        /* On v1, container runtimes make the same paths in every controller's hierarchy. */
        const char *mount = hierarchy->has_perf_events ? hierarchy->mount : "/sys/fs/cgroup/perf_event";

        return g_build_filename(mount, path, NULL);
}

void host_cover(const EventsHost *host, unsigned event, nsec_t *covered_until, nsec_t until) {
        if (until <= *covered_until)
                return;

        nsec_t offset = clock_from_monotonic(CLOCK_REALTIME, 0);
        store_add_coverage(host->stages->store, event, *covered_until + offset, until + offset);
        *covered_until = until;
}

static void cgroup_match_clear(void *match) {
        g_free(((CgroupMatch *) match)->path);
}

GArray *cgroup_matches_find(const char *mount, char **patterns, size_t limit) {
        GArray *matches = g_array_new(false, false, sizeof(CgroupMatch));

        g_array_set_clear_func(matches, cgroup_match_clear);
        STRV_FOREACH (pattern, patterns) {
                g_autofree char *whole = g_strconcat(mount, *pattern, NULL);
                _cleanup_(globfree) glob_t folders = {};
                struct stat st;

                /* systemd writes a dash in a unit's name as \x2d. */
                glob(whole, GLOB_ONLYDIR | GLOB_NOESCAPE, NULL, &folders);
                FOREACH_ARRAY (folder, folders.gl_pathv, folders.gl_pathc)
                        if (matches->len < limit && stat(*folder, &st) == 0 && S_ISDIR(st.st_mode))
                                g_array_append_vals(matches,
                                                    &(CgroupMatch){ g_canonicalize_filename(
                                                                            *folder + strlen(mount), "/"),
                                                                    st.st_ino },
                                                    1);
        }
        return matches;
}
