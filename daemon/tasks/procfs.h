/* Reads a task's state from /proc. Any of it can block for ever, so it runs on helper threads. */
#pragma once

#include "common/error.h"
#include "daemon/perf/record.h"
#include "daemon/tasks/hierarchy.h"

/* The kernel's own limit is 16 bytes, but /proc gives kernel threads longer names. */
#define TASK_NAME_SIZE 64

typedef struct TaskSnapshot {
        char name[TASK_NAME_SIZE];
        Identity namespaces[NAMESPACE_KIND_COUNT];
        TaskHints facts;
        bool is_exiting;
        char *cgroup_path; /* with facts.cgroup_id, where a hierarchy was given */

        /* Of the process, where asked for. */
        char comm[TASK_NAME_SIZE];
        char *exe;
        GArray *mappings; /* of MmapRecord, the executable ones */
} TaskSnapshot;

/* Fills a zeroed snapshot, which needs clearing even after a failure. hierarchy may be NULL. */
int task_snapshot_read(
        TaskSnapshot *snapshot, uint32_t pid, uint32_t tid, bool with_process, const Hierarchy *hierarchy);
void task_snapshot_clear(TaskSnapshot *snapshot);

/* Of uint32_t. */
GArray *procfs_list_processes(void);

/* Fails if the pids in /proc are not those that perf events report to this process. */
int procfs_check(Error *error);

/* One of perfd's own namespaces. */
Identity procfs_own_namespace(NamespaceKind kind);
int procfs_open_namespace(uint32_t tid, NamespaceKind kind);

/* The kernel gives the host's first namespaces fixed numbers. */
#define HOST_PID_NAMESPACE 0xeffffffcu
#define HOST_CGROUP_NAMESPACE 0xeffffffbu
