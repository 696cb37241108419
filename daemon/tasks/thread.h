/* Threads, their processes and their namespaces. All are counted, and belong to the collector's thread. */
#pragma once

#include "daemon/tasks/mappings.h"
#include "daemon/tasks/procfs.h"

/* One owner of a namespace inode number. It ends with its last thread, and the number is then free for
 * another. */
typedef struct Namespace {
        Identity id;
        NamespaceKind kind;
        unsigned n_entries; /* since the last sweep */
        GQueue members;     /* of live threads, oldest first */
} Namespace;

/* One program run by one process: an exec makes a new Process. */
typedef struct Process {
        uint32_t pid, parent_pid, nspid;
        nsec_t started; /* Unix time */
        bool started_is_exact;
        char comm[TASK_NAME_SIZE];
        char *exe;
        Mappings *mappings;
        bool complete;  /* comm, exe and mappings have been read or followed from the start */
        GQueue threads; /* those in the table */
        Attachment attachment;
        Attachment runtimes;
} Process;

/* The parts of a thread's labels that come from different sources. */
typedef enum ThreadParts {
        THREAD_NAME = 1 << 0,
        THREAD_NAMESPACES = 1 << 1,
        THREAD_FACTS = 1 << 2, /* uid, nspid, start time and cgroup, which no record tells */
        THREAD_PROCESS = 1 << 3,
} ThreadParts;

typedef struct Thread {
        uint32_t tid, uid;
        Process *process;
        char name[TASK_NAME_SIZE];
        Namespace *namespaces[NAMESPACE_KIND_COUNT];
        uint64_t cgroup_id;
        ThreadParts known; /* but for THREAD_PROCESS, which is process->complete */
        TaskLabels *labels;

        nsec_t since;    /* its fork or exec; 0 if that was not seen */
        nsec_t exited;   /* or was last sampled after that; 0 while it lives */
        bool superseded; /* its tid now means another program or thread */
        bool inspecting; /* a read of /proc is under way */
        nsec_t inspected;

        GList process_link, namespace_links[NAMESPACE_KIND_COUNT];
} Thread;

Process *process_new(uint32_t pid, nsec_t started);
void process_unref(Process *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Process, process_unref)

/* NULL once all have exited. */
const Thread *process_live_thread(const Process *process);

Thread *thread_new(Process *process, uint32_t tid);
Thread *thread_ref(Thread *thread);
void thread_unref(Thread *thread);

/* Each drops the labels that were made from the old state. */
void thread_changed(Thread *thread);
void process_changed(Process *process);

const TaskLabels *thread_labels(Thread *thread);
ThreadParts thread_missing(const Thread *thread);

/* A copy of labels from an earlier moment, with the parts that were missing then as they are known now. */
TaskLabels *thread_complete_labels(Thread *thread, const TaskLabels *earlier, ThreadParts missing);
