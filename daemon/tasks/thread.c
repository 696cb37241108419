#include <string.h>

#include "daemon/tasks/thread.h"

Process *process_new(uint32_t pid, nsec_t started) {
        Process *process = g_rc_box_new(Process);

        *process =
                (Process){ .pid = pid, .nspid = ID_UNKNOWN, .started = started, .mappings = mappings_new() };
        return process;
}

static void process_clear(void *p) {
        Process *process = p;

        attachment_clear(&process->attachment);
        attachment_clear(&process->runtimes);
        mappings_unref(process->mappings);
        g_free(process->exe);
}

void process_unref(Process *process) {
        g_rc_box_release_full(process, process_clear);
}

const Thread *process_live_thread(const Process *process) {
        for (GList *link = process->threads.head; link; link = link->next)
                if (!((Thread *) link->data)->exited)
                        return link->data;
        return NULL;
}

Thread *thread_new(Process *process, uint32_t tid) {
        Thread *thread = g_rc_box_new(Thread);

        *thread = (Thread){ .tid = tid,
                            .uid = ID_UNKNOWN,
                            .process = g_rc_box_acquire(process),
                            .process_link.data = thread };
        FOREACH_ARRAY (link, thread->namespace_links, NAMESPACE_KIND_COUNT)
                link->data = thread;
        return thread;
}

Thread *thread_ref(Thread *thread) {
        return g_rc_box_acquire(thread);
}

static void thread_clear(void *p) {
        Thread *thread = p;

        FOREACH_ARRAY (ns, thread->namespaces, NAMESPACE_KIND_COUNT)
                g_clear_pointer(ns, g_rc_box_release);
        process_unref(thread->process);
        g_free(thread->labels);
}

void thread_unref(Thread *thread) {
        g_rc_box_release_full(thread, thread_clear);
}

void thread_changed(Thread *thread) {
        g_clear_pointer(&thread->labels, g_free);
}

void process_changed(Process *process) {
        for (GList *link = process->threads.head; link; link = link->next)
                thread_changed(link->data);
}

static char *text_or_null(const char *bytes) {
        return bytes && *bytes ? g_utf8_make_valid(bytes, -1) : NULL;
}

const TaskLabels *thread_labels(Thread *thread) {
        if (thread->labels)
                return thread->labels;

        const Process *process = thread->process;
        g_autofree char *comm = text_or_null(process->comm), *name = text_or_null(thread->name);
        g_autofree char *exe = text_or_null(process->exe);
        TaskLabels labels = {
                .pid = process->pid,
                .nspid = process->nspid,
                .uid = thread->uid,
                .started = process->started,
                .comm = comm,
                .thread = name,
                .exe = exe,
        };

        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++)
                if (thread->namespaces[kind])
                        labels.namespaces[kind] = thread->namespaces[kind]->id;
        if (labels.namespaces[NAMESPACE_PID].inode == HOST_PID_NAMESPACE)
                labels.nspid = labels.pid;

        return thread->labels = task_labels_copy(&labels);
}

ThreadParts thread_missing(const Thread *thread) {
        return (~thread->known & (THREAD_NAME | THREAD_NAMESPACES | THREAD_FACTS)) |
               (thread->process->complete ? 0 : THREAD_PROCESS);
}

TaskLabels *thread_complete_labels(Thread *thread, const TaskLabels *earlier, ThreadParts missing) {
        TaskLabels labels = *thread_labels(thread);

        if (!(missing & THREAD_NAME))
                labels.thread = earlier->thread;
        if (!(missing & THREAD_NAMESPACES))
                memcpy(labels.namespaces, earlier->namespaces, sizeof(labels.namespaces));
        if (!(missing & THREAD_FACTS))
                labels.uid = earlier->uid;
        if (!(missing & THREAD_PROCESS))
                labels.comm = earlier->comm;
        return task_labels_copy(&labels);
}
