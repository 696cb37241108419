#include <signal.h>

#include "daemon/perf/event.h"
#include "daemon/status/status.h"
#include "daemon/tasks/table.h"

/* A thread goes on being sampled after its exit record, while the kernel frees its memory. */
#define LINGER NSEC_PER_SEC
#define LINGERING_PER_CPU 128 /* so that in a storm of forks they are freed while still in the cache */

/* An exit record can be lost, or be older than our knowledge of the thread. */
#define LIFE_CHECK_INTERVAL NSEC_PER_MINUTE

#define RESCAN_INTERVAL (10 * NSEC_PER_SEC)
#define SETTLE_TIMEOUT (2 * NSEC_PER_SEC)

STATUS_GAUGE(tasks, threads, "Threads being followed");
STATUS_GAUGE(tasks, processes, "Processes being followed");
STATUS_COUNTER(tasks, dropped_mappings, "Mappings beyond the limit for one process");

nsec_t table_start_time(const Tasks *tasks, nsec_t boottime) {
        return tasks->boot_time + boottime - boottime % tasks->clock_tick;
}

Thread *table_find(const Tasks *tasks, uint32_t tid) {
        return g_hash_table_lookup(tasks->threads, GUINT_TO_POINTER(tid));
}

static void namespace_leave(Tasks *tasks, Thread *thread, NamespaceKind kind) {
        Namespace *ns = thread->namespaces[kind];

        if (!ns || thread->exited)
                return;
        g_queue_unlink(&ns->members, &thread->namespace_links[kind]);
        if (ns->members.length == 0)
                g_hash_table_remove(tasks->namespaces, GSIZE_TO_POINTER(ns->id.inode));
}

static void namespace_enter(Tasks *tasks, Thread *thread, NamespaceKind kind, Namespace *ns) {
        if (thread->namespaces[kind] == ns)
                return;

        namespace_leave(tasks, thread, kind);
        g_clear_pointer(&thread->namespaces[kind], g_rc_box_release);
        thread->namespaces[kind] = g_rc_box_acquire(ns);
        thread_changed(thread);

        if (thread->exited)
                return;
        ns->n_entries++;
        if (ns->members.length == 0)
                g_hash_table_insert(tasks->namespaces, GSIZE_TO_POINTER(ns->id.inode), ns);
        g_queue_push_tail_link(&ns->members, &thread->namespace_links[kind]);
}

void table_set_namespaces(Tasks *tasks,
                          Thread *thread,
                          const Identity identities[static NAMESPACE_KIND_COUNT]) {
        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++) {
                const Identity *id = &identities[kind];
                if (id->inode == 0)
                        continue;

                Namespace *ns = g_hash_table_lookup(tasks->namespaces, GSIZE_TO_POINTER(id->inode));
                if (ns) {
                        if (!tasks->settled)
                                ns->id.started = MIN(ns->id.started, id->started);
                        namespace_enter(tasks, thread, kind, ns);
                        continue;
                }

                ns = g_rc_box_new0(Namespace);
                *ns = (Namespace){ *id, kind };
                namespace_enter(tasks, thread, kind, ns);
                g_rc_box_release(ns);
        }
        thread->known |= THREAD_NAMESPACES;
}

void table_inherit_namespaces(Tasks *tasks, Thread *thread, const Thread *parent) {
        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++)
                if (parent->namespaces[kind] && parent->namespaces[kind]->members.length > 0)
                        namespace_enter(tasks, thread, kind, parent->namespaces[kind]);
}

void table_set_facts(Tasks *tasks, Thread *thread, const TaskHints *facts) {
        Process *process = thread->process;

        if (!process->started_is_exact || (process->nspid != facts->nspid && facts->nspid != ID_UNKNOWN)) {
                process->started = table_start_time(tasks, facts->started);
                process->started_is_exact = true;
                process->nspid = facts->nspid;
                process_changed(process);
                thread_changed(thread);
        }
        if (thread->uid != facts->uid) {
                thread->uid = facts->uid;
                thread_changed(thread);
        }
        thread->known |= THREAD_FACTS;
}

void process_add_mapping(Process *process, const MmapRecord *mmap, MappedFile *file) {
        if (!mappings_add(&process->mappings, &(Mapping){ mmap->start, mmap->end, mmap->offset, file }))
                status_add(&tasks_dropped_mappings, 1);

        /* Not for a library, whose place a JIT may have taken since it was unloaded. */
        if (process->exe) {
                mappings_mend(&process->mappings, mmap->start - 1, process->exe);
                mappings_mend(&process->mappings, mmap->start, process->exe);
        }
}

static void thread_mark_exited(Tasks *tasks, Thread *thread, nsec_t time) {
        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++)
                namespace_leave(tasks, thread, kind);
        thread->exited = time;
}

static void table_remove(Tasks *tasks, Thread *thread) {
        Process *process = thread->process;

        thread_mark_exited(tasks, thread, thread->exited ?: 1);
        thread->superseded = true;
        g_queue_unlink(&process->threads, &thread->process_link);
        if (process->threads.length == 0 &&
            g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(process->pid)) == process)
                g_hash_table_remove(tasks->processes, GUINT_TO_POINTER(process->pid));

        g_hash_table_remove(tasks->threads, GUINT_TO_POINTER(thread->tid));
        thread_unref(thread);
}

static void forget(Tasks *tasks, Thread *exited) {
        if (!exited->superseded)
                table_remove(tasks, exited);
        thread_unref(exited);
}

void table_exit(Tasks *tasks, Thread *thread, nsec_t time) {
        if (thread->exited)
                return;
        thread_mark_exited(tasks, thread, time);
        g_queue_push_tail(&tasks->exited, thread_ref(thread));
        if (tasks->exited.length > tasks->exited_max)
                forget(tasks, g_queue_pop_head(&tasks->exited));
}

void table_add(Tasks *tasks, Thread *thread) {
        Process *process = thread->process;
        Process *old_process = g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(process->pid));

        if (old_process && old_process != process)
                for (GList *link = old_process->threads.head, *next; link; link = next) {
                        next = link->next;
                        table_remove(tasks, link->data);
                }

        Thread *old = table_find(tasks, thread->tid);
        if (old)
                table_remove(tasks, old);

        g_queue_push_tail_link(&process->threads, &thread->process_link);
        g_hash_table_insert(tasks->processes, GUINT_TO_POINTER(process->pid), process);
        g_hash_table_insert(tasks->threads, GUINT_TO_POINTER(thread->tid), thread);
}

Thread *table_ensure(Tasks *tasks, uint32_t pid, uint32_t tid) {
        Thread *thread = table_find(tasks, tid);
        if (thread && thread->process->pid == pid)
                return thread;

        Process *known = g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(pid));
        g_autoptr(Process) process = known ? g_rc_box_acquire(known) : process_new(pid, 0);

        thread = thread_new(process, tid);
        table_add(tasks, thread);
        return thread;
}

void tasks_distrust(Tasks *tasks) {
        GHashTableIter iterator;
        Thread *thread;

        g_hash_table_iter_init(&iterator, tasks->threads);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &thread)) {
                Process *process = thread->process;

                thread->known = 0;
                thread->inspected = 0;
                process->complete = process->started_is_exact = false;
                if (process->mappings->n > 0) {
                        mappings_unref(process->mappings);
                        process->mappings = mappings_new();
                }
        }
        tasks->distrusted = true;
}

static void check_life(Tasks *tasks, nsec_t now) {
        g_autoptr(GPtrArray) dead = g_ptr_array_new();
        GHashTableIter iterator;
        Thread *thread;

        g_hash_table_iter_init(&iterator, tasks->threads);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &thread))
                if (!thread->exited && tgkill((pid_t) thread->process->pid, (pid_t) thread->tid, 0) < 0 &&
                    errno == ESRCH)
                        g_ptr_array_add(dead, thread);

        FOREACH_POINTER (Thread, gone, dead)
                table_exit(tasks, gone, now);
        tasks->checked = now;
}

static void forget_exited(Tasks *tasks, nsec_t before) {
        for (unsigned n = tasks->exited.length; n > 0; n--) {
                Thread *thread = g_queue_pop_head(&tasks->exited);

                if (thread->exited >= before)
                        g_queue_push_tail(&tasks->exited, thread);
                else
                        forget(tasks, thread);
        }
}

void tasks_sweep(Tasks *tasks, nsec_t now) {
        forget_exited(tasks, now - LINGER);
        holds_sweep(tasks->holds, tasks->namespaces);

        bool rescan = tasks->distrusted && tasks->n_scanning == 0 && now > tasks->scanned + RESCAN_INTERVAL;
        if (rescan || now > tasks->checked + LIFE_CHECK_INTERVAL)
                check_life(tasks, now);
        if (rescan)
                tasks_scan(tasks, now);
        if (now > tasks->scanned + SETTLE_TIMEOUT)
                tasks->settled = true;

        status_set(&tasks_threads, g_hash_table_size(tasks->threads));
        status_set(&tasks_processes, g_hash_table_size(tasks->processes));
}

bool tasks_are_settled(const Tasks *tasks) {
        return tasks->settled;
}

/* A thread outside the table, of which all is known that ever will be. */
static Thread *stand_in_new(uint32_t pid, const char *name) {
        g_autoptr(Process) process = process_new(pid, 0);
        Thread *thread = thread_new(process, pid);

        g_strlcpy(process->comm, name, sizeof(process->comm));
        g_strlcpy(thread->name, name, sizeof(thread->name));
        process->complete = true;
        thread->known = THREAD_NAME | THREAD_NAMESPACES | THREAD_FACTS;
        return thread;
}

Thread *tasks_recall(Tasks *tasks, const Record *record, nsec_t now) {
        /* A thread that has ended, or that was never sampled, still has its process's code. */
        const Thread *witness = table_find(tasks, record->tid) ?: table_find(tasks, record->pid);

        if (record->pid == 0 ||
            (witness && witness->process->pid == record->pid && witness->since <= record->time))
                return thread_ref(tasks_sampled(tasks, record, now));
        return stand_in_new(record->pid, "");
}

bool tasks_are_calm(const Tasks *tasks) {
        return holds_are_none(tasks->holds);
}

Tasks *tasks_new(Offload *offload, Cgroups *cgroups) {
        nsec_t boot_time = clock_now(CLOCK_REALTIME) - clock_now(CLOCK_BOOTTIME);
        Tasks *tasks = g_new(Tasks, 1);

        *tasks = (Tasks){
                .offload = offload,
                .cgroups = cgroups,
                .threads = g_hash_table_new(NULL, NULL),
                .processes = g_hash_table_new(NULL, NULL),
                .namespaces = g_hash_table_new(NULL, NULL),
                .scan_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                    (GDestroyNotify) mapped_file_unref),
                .exited_max = LINGERING_PER_CPU * cpu_count_online(),
                .holds = holds_new(offload),
                .clock_tick = NSEC_PER_SEC / sysconf(_SC_CLK_TCK),
                .invisible = stand_in_new(ID_UNKNOWN, ""),
                /* Rounded, so that a process has the same start time after perfd is restarted. */
                .boot_time = boot_time - boot_time % (10 * NSEC_PER_MSEC),
                .checked = clock_now(CLOCK_MONOTONIC),
        };

        if (procfs_own_namespace(NAMESPACE_PID).inode == HOST_PID_NAMESPACE) {
                tasks->idle = stand_in_new(0, "swapper");
                status_feature_on("host_processes");
        } else {
                tasks->idle = thread_ref(tasks->invisible);
                status_feature_off(
                        "host_processes",
                        "perfd is in a pid namespace, so processes outside it are counted with no pid, "
                        "name or user stack. In a container, use --pid=host.");
        }
        return tasks;
}

void tasks_free(Tasks *tasks) {
        g_autoptr(GList) threads = g_hash_table_get_values(tasks->threads);

        inspections_discard(tasks);
        holds_free(tasks->holds);
        for (GList *link = threads; link; link = link->next)
                table_remove(tasks, link->data);
        forget_exited(tasks, INT64_MAX);

        thread_unref(tasks->idle);
        thread_unref(tasks->invisible);
        g_hash_table_unref(tasks->threads);
        g_hash_table_unref(tasks->processes);
        g_hash_table_unref(tasks->namespaces);
        g_hash_table_unref(tasks->scan_files);
        g_free(tasks);
}
