#include "daemon/events/host.h"

uint64_t host_sampled_cgroup(const EventsHost *host, const Record *record) {
        Tasks *tasks = host->stages->tasks;

        return tasks_sampled_cgroup(tasks, record) ?: tasks_sampled(tasks, record, record->time)->cgroup_id;
}

char *hierarchy_perf_folder(const Hierarchy *hierarchy, const char *path) {
        /* On v1, container runtimes make the same paths in every controller's hierarchy. */
        const char *mount = hierarchy->has_perf_events ? hierarchy->mount : "/sys/fs/cgroup/perf_event";

        return g_build_filename(mount, path, NULL);
}
