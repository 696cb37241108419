/* The inside of Tasks, shared by the files that keep the table, follow records and inspect /proc. */
#pragma once

#include "daemon/tasks/holds.h"
#include "daemon/tasks/tasks.h"

struct Tasks {
        Offload *offload;
        Cgroups *cgroups;
        GHashTable *threads;    /* by tid; holds a reference */
        GHashTable *processes;  /* by pid, while they have a thread in the table */
        GHashTable *namespaces; /* by inode, while they have a member */
        GQueue exited;          /* of Thread, each with a reference */
        unsigned exited_max;
        Holds *holds;
        Thread *idle, *invisible;
        nsec_t boot_time; /* Unix time */
        nsec_t clock_tick;
        nsec_t realtime_offset, boottime_offset; /* from CLOCK_MONOTONIC */
        nsec_t checked;                          /* when the threads were last checked for life */

        GQueue inspections;     /* done, and waiting for a drain */
        unsigned n_scanning;    /* inspections of a scan that are not yet applied */
        GHashTable *scan_files; /* lets the processes of one scan share their MappedFiles */
        nsec_t scanned;
        bool settled, distrusted;
};

/* Unix time from CLOCK_BOOTTIME, as coarse as /proc has it so that all sources agree. */
nsec_t table_start_time(const Tasks *tasks, nsec_t boottime);

Thread *table_find(const Tasks *tasks, uint32_t tid);
/* Takes the reference. Supersedes the thread that had the tid, and another process that had the pid. */
void table_add(Tasks *tasks, Thread *thread);
/* The thread, made with nothing known if it is not there. */
Thread *table_ensure(Tasks *tasks, uint32_t pid, uint32_t tid);

void table_exit(Tasks *tasks, Thread *thread, nsec_t time);

/* Each identity's `started` counts only if the namespace is new. */
void table_set_namespaces(Tasks *tasks,
                          Thread *thread,
                          const Identity identities[static NAMESPACE_KIND_COUNT]);
void table_inherit_namespaces(Tasks *tasks, Thread *thread, const Thread *parent);
void table_set_facts(Tasks *tasks, Thread *thread, const TaskHints *facts);

void process_add_mapping(Process *process, const MmapRecord *mmap, MappedFile *file);
void inspections_discard(Tasks *tasks);
