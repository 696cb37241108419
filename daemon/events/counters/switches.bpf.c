/* Reads the scheduler's own counts of context switches. Nothing here runs at a switch. */

#include "daemon/perf/root-cgroup.h"
#include "daemon/perf/task.bpf.h"

#include <bpf/bpf_tracing.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct rq {
        __u64 nr_switches;
};
struct cfs_rq {
        struct rq *rq;
};
struct task_struct___scheduled {
        struct {
                struct cfs_rq *cfs_rq;
        } se;
        unsigned long nvcsw, nivcsw;
};
#pragma clang attribute pop

/* A thread is freed a while after the last walk that could have met it. */
#define UNMET_AGE_MAX 30000000000ULL

#define SCHEDULED(task) ((struct task_struct___scheduled *) (task))

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __type(key, __u32);
        __type(value, __u64);
} queue_of_cpu SEC(".maps");

/* One more than the switches that have been passed on, so that 0 is for a thread not met yet. */
struct {
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, int);
        __type(value, __u64);
} marks SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __type(key, __u64);
        __type(value, __u64);
} by_cgroup SEC(".maps");

/* A thread with no mark that started after this is new. An older one is older than perfd, or its mark is
 * busy. */
__u64 new_after = ~0ULL;

/* The kernel lends its tracing helpers only to programs under a GPL-compatible licence. */
char program_license[] SEC("license") = "GPL";

/* Must first run on the CPU itself, since a run queue's symbol is not to be had on most kernels. */
SEC("raw_tp")
int perfd_switches(const struct bpf_raw_tracepoint_args *context) {
        __u32 cpu = context->args[0];
        struct rq **queue = bpf_map_lookup_elem(&queue_of_cpu, &cpu);

        if (!queue)
                return 0;
        if (!*queue && cpu == bpf_get_smp_processor_id())
                *queue = BPF_CORE_READ(SCHEDULED(bpf_get_current_task_btf()), se.cfs_rq, rq);

        struct rq *known = *queue;
        return (int) BPF_CORE_READ(known, nr_switches);
}

/* Returns 0 if there is no room for the cgroup. */
static __always_inline int cgroup_add(struct task_struct *task, __u64 n) {
        __u64 id = cgroup_id_of(task), *sum = bpf_map_lookup_elem(&by_cgroup, &id);

        if (sum)
                __sync_fetch_and_add(sum, n);
        return sum || bpf_map_update_elem(&by_cgroup, &id, &n, BPF_NOEXIST) == 0;
}

static __always_inline void pass_on(struct task_struct *task, __u64 *mark) {
        __u64 count = SCHEDULED(task)->nvcsw + SCHEDULED(task)->nivcsw + 1;
        __u64 before = mark && *mark ? *mark : task->start_boottime > new_after ? 1 : count;
        int is_passed = count <= before || cgroup_add(task, count - before);

        if (mark)
                *mark = is_passed ? count : before;
}

/* Many threads are these. Their switches go to the root as those that are left over. */
static __always_inline int is_kernel_thread_in_root(struct task_struct *task) {
        return (task->flags & PF_KTHREAD) && cgroup_id_of(task) == ROOT_CGROUP_ID;
}

/* After the thread's very last switch. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(perfd_gone, struct task_struct *task) {
        if (!is_kernel_thread_in_root(task))
                pass_on(task, bpf_task_storage_get(&marks, task, NULL, 0));
        return 0;
}

/* Writes the number of threads. */
SEC("iter/task")
int perfd_walk(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;
        __u64 n_threads = context->meta->seq_num;

        if (!task) {
                __u64 now = bpf_ktime_get_boot_ns();

                if (new_after == ~0ULL)
                        new_after = now;
                else if (now > new_after + UNMET_AGE_MAX)
                        new_after = now - UNMET_AGE_MAX;
                bpf_seq_write(context->meta->seq, &n_threads, sizeof(n_threads));
                return 0;
        }

        if (is_kernel_thread_in_root(task))
                return 0;

        __u64 *mark = bpf_task_storage_get(&marks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (mark)
                pass_on(task, mark);
        return 0;
}
