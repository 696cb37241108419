/* The table of threads, kept up to date from the kernel's records and, where those do not tell, from /proc.
 */
#pragma once

#include "daemon/perf/stream.h"
#include "daemon/tasks/cgroups.h"
#include "daemon/tasks/thread.h"

typedef struct Tasks Tasks;

Tasks *tasks_new(Offload *offload, Cgroups *cgroups);
/* After the offload has gone. */
void tasks_free(Tasks *tasks);

/* Reads every process from /proc. The records must be flowing already. */
void tasks_scan(Tasks *tasks, nsec_t now);
/* Until the first scan is in, a namespace's age is not settled. */
bool tasks_are_settled(const Tasks *tasks);

/* Before each drain. */
void tasks_set_time(Tasks *tasks);
/* Takes a fork, exit, comm, mmap, namespaces or cgroup record. */
void tasks_follow(Tasks *tasks, const Record *record);
/* Records were lost, so nothing that came from records can be trusted. */
void tasks_distrust(Tasks *tasks);

/* The thread of a sample. If parts of it are missing and can be read, it is `inspecting` on return. */
Thread *tasks_sampled(Tasks *tasks, const Record *record, nsec_t now);
/* For a record of any age: a reference to its thread, or to one with only a pid if that has been forgotten.
 */
Thread *tasks_recall(Tasks *tasks, const Record *record, nsec_t now);
/* The cgroup of a sample, or 0 if only its thread can tell. */
uint64_t tasks_sampled_cgroup(const Tasks *tasks, const Record *record);

/* Whether there is nothing that needs a sweep every second. */
bool tasks_are_calm(const Tasks *tasks);

/* What was read from /proc holds only if no exec or pid re-use came before the read. So it waits for the
 * next drain, and is applied after it. */
bool tasks_await_drain(const Tasks *tasks);
void tasks_drained(Tasks *tasks, nsec_t until);

/* Forgets threads that are long gone. Called every few seconds. */
void tasks_sweep(Tasks *tasks, nsec_t now);
