/* Applies the kernel's records to the table. */

#include <string.h>

#include "daemon/tasks/table.h"

static void process_inherit(Process *child, const Thread *parent) {
        const Process *from = parent->process;

        strcpy(child->comm, parent->known & THREAD_NAME ? parent->name : from->comm);
        child->exe = g_strdup(from->exe);
        child->complete = from->complete;
        mappings_unref(child->mappings);
        child->mappings = mappings_ref(from->mappings);
}

static void on_fork(Tasks *tasks, const Record *record) {
        /* A parent outside our pid namespace has no number. */
        const Thread *parent =
                record->parent.tid == 0 ? NULL : table_ensure(tasks, record->parent.pid, record->parent.tid);
        g_autoptr(Process) process = NULL;

        if (parent && record->pid == record->parent.pid)
                process = g_rc_box_acquire(parent->process);
        else {
                process = process_new(record->pid,
                                      table_start_time(tasks, record->time + tasks->boottime_offset));
                process->parent_pid = record->parent.pid;
                if (parent)
                        process_inherit(process, parent);
        }

        /* Its namespaces come in the next record. */
        Thread *thread = thread_new(process, record->tid);
        thread->since = record->time;
        if (parent) {
                strcpy(thread->name, parent->name);
                thread->known = parent->known & THREAD_NAME;
                thread->cgroup_id = parent->cgroup_id;
        }
        table_add(tasks, thread);
}

static Thread *on_exec(Tasks *tasks, const Thread *leader) {
        /* Whichever thread called exec, it goes on under the process's pid, and the others have exited. */
        const Thread *caller = process_live_thread(leader->process) ?: leader;
        const Process *old = leader->process;
        g_autoptr(Process) process = process_new(old->pid, old->started);
        Thread *thread = thread_new(process, old->pid);

        process->parent_pid = old->parent_pid;
        process->nspid = old->nspid;
        process->started_is_exact = old->started_is_exact;
        process->complete = true;

        thread->cgroup_id = caller->cgroup_id;
        thread->known = caller->exited ? 0 : caller->known & THREAD_NAMESPACES;
        table_inherit_namespaces(tasks, thread, caller);
        table_add(tasks, thread);
        return thread;
}

static void on_comm(Tasks *tasks, const Record *record) {
        Thread *thread = table_ensure(tasks, record->pid, record->tid);

        if (record->comm.exec) {
                thread = on_exec(tasks, thread);
                thread->since = record->time;
        }

        g_strlcpy(thread->name, record->comm.name, sizeof(thread->name));
        thread->known |= THREAD_NAME;
        thread_changed(thread);
        if (record->tid == record->pid) {
                strcpy(thread->process->comm, thread->name);
                process_changed(thread->process);
        }
}

static void on_mmap(Tasks *tasks, const Record *record) {
        Process *process = table_ensure(tasks, record->pid, record->tid)->process;
        g_autoptr(MappedFile) file = mapped_file_new(&record->mmap, record->time + tasks->realtime_offset);

        if (file)
                file->since = record->time;

        /* After an exec the kernel maps the program itself first. */
        if (process->complete && !process->exe && file && !mapped_file_is_vdso(file)) {
                process->exe = g_strdup(file->path);
                process_changed(process);
        }
        process_add_mapping(process, &record->mmap, file);
}

static void on_namespaces(Tasks *tasks, const Record *record) {
        nsec_t time = record->time + tasks->realtime_offset;
        Identity identities[NAMESPACE_KIND_COUNT];

        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++)
                identities[kind] =
                        (Identity){ record->namespaces[kind].dev, record->namespaces[kind].inode, time };
        table_set_namespaces(tasks, table_ensure(tasks, record->pid, record->tid), identities);
}

void tasks_set_time(Tasks *tasks) {
        tasks->realtime_offset = clock_from_monotonic(CLOCK_REALTIME, 0);
        tasks->boottime_offset = clock_from_monotonic(CLOCK_BOOTTIME, 0);
}

void tasks_follow(Tasks *tasks, const Record *record) {
        if (record->type == PERF_RECORD_CGROUP && cgroups_hierarchy(tasks->cgroups)->has_perf_events)
                cgroups_add(tasks->cgroups, record->cgroup.id, record->cgroup.path, record->time);
        if (record->pid == 0 || record->pid == ID_UNKNOWN || record->tid == ID_UNKNOWN)
                return;

        switch (record->type) {
        case PERF_RECORD_FORK:
                on_fork(tasks, record);
                break;
        case PERF_RECORD_EXIT:
                table_exit(tasks, table_ensure(tasks, record->pid, record->tid), record->time);
                break;
        case PERF_RECORD_COMM:
                on_comm(tasks, record);
                break;
        case PERF_RECORD_MMAP2:
                on_mmap(tasks, record);
                break;
        case PERF_RECORD_NAMESPACES:
                on_namespaces(tasks, record);
                break;
        default:
                break;
        }
}
