/* Fills in from /proc what the records have not told. */

#include <inttypes.h>
#include <string.h>

#include "daemon/status/status.h"
#include "daemon/tasks/table.h"

/* Without hints in the samples, a change of uid or of v1 cgroup shows only by looking again. */
#define REFRESH_INTERVAL (2 * NSEC_PER_SEC)

STATUS_COUNTER(tasks, scans, "Times that all of /proc was read: at start, and after lost records");

typedef struct Inspection {
        Job job;
        Tasks *tasks;
        Thread *thread;
        bool of_scan;

        uint32_t pid, tid;
        bool with_process;
        Hierarchy hierarchy;
        TaskSnapshot snapshot;
        nsec_t finished;
} Inspection;

static void inspection_run(Job *job) {
        Inspection *inspection = (Inspection *) job;
        const Hierarchy *hierarchy = &inspection->hierarchy;

        task_snapshot_read(&inspection->snapshot, inspection->pid, inspection->tid, inspection->with_process,
                           !hierarchy->has_perf_events && hierarchy->proc_is_usable ? hierarchy : NULL);
        inspection->finished = clock_now(CLOCK_MONOTONIC);
}

static void inspection_finish(Job *job) {
        g_queue_push_tail(&((Inspection *) job)->tasks->inspections, job);
}

static void inspection_free(void *p) {
        Inspection *inspection = p;

        thread_unref(inspection->thread);
        task_snapshot_clear(&inspection->snapshot);
        g_free(inspection);
}

static void inspection_start(Tasks *tasks, Thread *thread, bool of_scan, nsec_t now) {
        Inspection *inspection = g_new(Inspection, 1);
        const Process *process = thread->process;

        *inspection = (Inspection){
                .job = { .lane = LANE(LANE_PROCESS, process->pid),
                         .run = inspection_run,
                         .finish = inspection_finish },
                .tasks = tasks,
                .thread = thread_ref(thread),
                .of_scan = of_scan,
                .pid = process->pid,
                .tid = thread->tid,
                .with_process = !process->complete,
                .hierarchy = *cgroups_hierarchy(tasks->cgroups),
        };
        thread->inspecting = true;
        thread->inspected = now;
        tasks->n_scanning += of_scan;
        offload_submit(tasks->offload, &inspection->job);
}

static MappedFile *scanned_file(Tasks *tasks, const Inspection *inspection, const MmapRecord *mmap) {
        MappedFile *file = mapped_file_new(mmap, clock_from_monotonic(CLOCK_REALTIME, inspection->finished));

        if (!file || !inspection->of_scan || mapped_file_is_vdso(file))
                return file;

        /* On btrfs and overlayfs, dev and inode alone do not tell two containers' files apart. */
        g_autofree char *key = g_strdup_printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %s",
                                               inspection->snapshot.namespaces[NAMESPACE_MNT].inode,
                                               mmap->dev, mmap->inode, mmap->path);
        MappedFile *shared = g_hash_table_lookup(tasks->scan_files, key);
        if (shared)
                mapped_file_unref(file);
        else
                g_hash_table_insert(tasks->scan_files, g_steal_pointer(&key), shared = file);
        return mapped_file_ref(shared);
}

static void apply_process(Tasks *tasks, const Inspection *inspection) {
        const TaskSnapshot *snapshot = &inspection->snapshot;
        Process *process = inspection->thread->process;
        g_autoptr(Mappings) from_records = process->mappings;

        g_free(process->exe);
        process->exe = snapshot->exe ? path_without_deleted(snapshot->exe) : NULL;
        process->mappings = mappings_new();
        for (unsigned i = 0; snapshot->mappings && i < snapshot->mappings->len; i++) {
                const MmapRecord *mmap = &g_array_index(snapshot->mappings, MmapRecord, i);
                g_autoptr(MappedFile) file = scanned_file(tasks, inspection, mmap);

                process_add_mapping(process, mmap, file);
        }
        FOREACH_ARRAY (mapping, from_records->items, from_records->n)
                mappings_add(&process->mappings, mapping);

        const Thread *leader = table_find(tasks, process->pid);
        if (!leader || !(leader->known & THREAD_NAME))
                strcpy(process->comm, snapshot->comm);
        /* A leader that has exited shows no memory. That is then left for a thread that is sampled. */
        process->complete = snapshot->exe || !snapshot->is_exiting;
        process_changed(process);
}

static void apply(Tasks *tasks, Inspection *inspection) {
        TaskSnapshot *snapshot = &inspection->snapshot;
        Thread *thread = inspection->thread;

        thread->inspecting = false;
        if (!snapshot->facts.known || thread->superseded)
                return;

        /* Its exit record may be older than perfd. Taken for alive, it would hand its namespaces on to those
         * that get their numbers next. */
        if (snapshot->is_exiting)
                table_exit(tasks, thread, inspection->finished);

        if (inspection->with_process && !thread->process->complete)
                apply_process(tasks, inspection);

        if (!(thread->known & THREAD_NAME)) {
                strcpy(thread->name, snapshot->name);
                thread->known |= THREAD_NAME;
                thread_changed(thread);
        }

        table_set_facts(tasks, thread, &snapshot->facts);

        if (!(thread->known & THREAD_NAMESPACES)) {
                FOREACH_ARRAY (identity, snapshot->namespaces, NAMESPACE_KIND_COUNT)
                        identity->started = thread->process->started;
                table_set_namespaces(tasks, thread, snapshot->namespaces);
        }

        if (snapshot->cgroup_path) {
                thread->cgroup_id = snapshot->facts.cgroup_id;
                cgroups_add(tasks->cgroups, thread->cgroup_id, snapshot->cgroup_path, inspection->finished);
        }
}

bool tasks_await_drain(const Tasks *tasks) {
        return tasks->inspections.length > 0;
}

void tasks_drained(Tasks *tasks, nsec_t until) {
        for (Inspection *inspection;
             (inspection = g_queue_peek_head(&tasks->inspections)) && inspection->finished <= until;) {
                apply(tasks, inspection);
                if (inspection->of_scan && --tasks->n_scanning == 0) {
                        g_hash_table_remove_all(tasks->scan_files);
                        tasks->settled = true;
                }
                inspection_free(g_queue_pop_head(&tasks->inspections));
        }
}

void inspections_discard(Tasks *tasks) {
        g_queue_clear_full(&tasks->inspections, inspection_free);
}

void tasks_scan(Tasks *tasks, nsec_t now) {
        g_autoptr(GArray) pids = procfs_list_processes();

        FOREACH_ARRAY (pid, (uint32_t *) pids->data, pids->len) {
                Thread *thread = table_ensure(tasks, *pid, *pid);

                if (thread_missing(thread) && !thread->inspecting && !thread->exited)
                        inspection_start(tasks, thread, true, now);
        }
        tasks->scanned = now;
        tasks->distrusted = false;
        status_add(&tasks_scans, 1);
}

uint64_t tasks_sampled_cgroup(const Tasks *tasks, const Record *record) {
        const Hierarchy *hierarchy = cgroups_hierarchy(tasks->cgroups);
        const SampleRecord *sample = &record->sample;

        /* Until some controller has been enabled, perf gives the root for every task. */
        if (hierarchy->is_v2 && sample->hints.known)
                return sample->hints.cgroup_id;
        if (hierarchy->has_perf_events && sample->cgroup_id != 0)
                return sample->cgroup_id;
        return record->pid == 0 && !sample->registers.abi ? ROOT_CGROUP_ID : 0;
}

Thread *tasks_sampled(Tasks *tasks, const Record *record, nsec_t now) {
        if (record->pid == 0)
                return tasks->idle;
        /* The last instants of an exit come after the pid was given back. */
        if (record->pid == ID_UNKNOWN || record->tid == ID_UNKNOWN)
                return tasks->invisible;

        Thread *thread = table_ensure(tasks, record->pid, record->tid);
        const TaskHints *hints = &record->sample.hints;

        if (hints->known)
                table_set_facts(tasks, thread, hints);

        if (thread->exited)
                thread->exited = MAX(thread->exited, record->time);
        else if (!thread->inspecting &&
                 (thread->inspected == 0 || now > thread->inspected + REFRESH_INTERVAL) &&
                 (thread_missing(thread) || !hints->known || tasks_sampled_cgroup(tasks, record) == 0))
                inspection_start(tasks, thread, false, now);
        return thread;
}
