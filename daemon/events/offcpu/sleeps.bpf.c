/* Samples the time that threads spend blocked.
 *
 * Which sleeps matter is known only at their end, and a sleeping thread's stack is as it left it. So a
 * switch costs only a timestamp, and a stack is copied afterwards if its sleep is drawn: when the thread
 * runs again, or by a sweep while it still sleeps.
 *
 * The scheduler's hooks hold its lock, so whatever may wake or block a task there deadlocks the host. They
 * allocate nothing, and follow pointers only with BPF_CORE_READ(): on arm64, a plain load through NULL takes
 * a real page fault. */

#include "daemon/events/offcpu/sleeps-abi.h"
#include "daemon/perf/task.bpf.h"

#include <bpf/bpf_tracing.h>

#define TASK_RUNNING 0
#define PF_EXITING 0x00000004
#define CGROUP_DEPTH_MAX 32

/* A thread that blocked just before a sweep will most likely wake by itself. */
#define ONGOING_MIN 100000000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cred {
        struct {
                __u32 val;
        } uid;
};
struct task_struct___sleeper {
        struct {
                __u32 cpu;
        } thread_info;
        unsigned __state, flags;
        int pid, tgid;
        const struct cred *real_cred;
};
#pragma clang attribute pop

#define SLEEPER(task) ((struct task_struct___sleeper *) (task))

typedef struct Sleep {
        __u64 since; /* the start of what has not been drawn from; 0 unless blocked */
        __u64 ended; /* the length of a sleep, between the wake-up and the switch */
} Sleep;

struct {
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, int);
        __type(value, Sleep);
} sleeps SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, SLEEP_CGROUPS_MAX);
        __type(key, __u64);
        __type(value, __u8);
} chosen_cgroups SEC(".maps");

/* A sample on its way, for each source. */
struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, SLEEP_SOURCE_COUNT);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(SleepSample));
} drafts SEC(".maps");

/* A ring each, since a sweep can wait for a page in the middle of a record. */
struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, SLEEP_RING_SIZE);
} ended SEC(".maps"), ongoing SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(__u32));
} bells SEC(".maps");

SleepControl control;

/* The kernel lends its tracing helpers only to programs under a GPL-compatible licence. */
char program_license[] SEC("license") = "GPL";

static __always_inline int is_chosen(struct task_struct *task) {
        struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

        if (SLEEPER(task)->flags & (PF_KTHREAD | PF_EXITING))
                return 0;

        for (int depth = 0; cgroup && depth < CGROUP_DEPTH_MAX; depth++) {
                __u64 id = BPF_CORE_READ(cgroup, kn, id);

                if (bpf_map_lookup_elem(&chosen_cgroups, &id))
                        return 1;

                struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
                cgroup = parent ? BPF_CORE_READ(parent, cgroup) : NULL;
        }
        return 0;
}

/* Returns the sample's weight, or 0 for none. On average that is the length. */
static __always_inline __u64 draw(__u64 length, const SleepSource source) {
        __u64 threshold = control.thresholds[source];
        __u64 random = (__u64) bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();

        return length >= threshold ? length : random % threshold < length ? threshold : 0;
}

static __always_inline SleepSample *draft_of(__u32 source) {
        return bpf_map_lookup_elem(&drafts, &source);
}

/* All but the user stack. The task must not be running. */
static __always_inline void describe(SleepSample *draft, struct task_struct *task, __u64 weight) {
        struct task_struct *leader = BPF_CORE_READ(task, group_leader);
        long size = bpf_get_task_stack(task, draft->kernel_frames, sizeof(draft->kernel_frames), 0);

        draft->n_kernel_frames = size > 0 ? (__u64) size / sizeof(__u64) : 0;
        draft->weight = weight;
        draft->cgroup_id = cgroup_id_of(task);
        draft->started = BPF_CORE_READ(leader, start_boottime);
        draft->pid = SLEEPER(task)->tgid;
        draft->tid = SLEEPER(task)->pid;
        draft->nspid = innermost_pid(leader);
        draft->uid = BPF_CORE_READ(SLEEPER(task), real_cred, uid.val);
        draft->cpu = SLEEPER(task)->thread_info.cpu;
        draft->is_32_bit = arch_save_registers(draft->registers, (struct pt_regs *) bpf_task_pt_regs(task));
}

/* A sweep's claim to the time from since to now. Whoever swaps `since` out owns it, so none is counted
 * twice. */
typedef struct Claim {
        Sleep *sleep;
        __u64 since, now;
} Claim;

static __always_inline int claim_take(const Claim *claim, __u64 new_since) {
        return __sync_val_compare_and_swap(&claim->sleep->since, claim->since, new_since) == claim->since;
}

/* room is a constant at each call, as the verifier demands of a reservation. Returns 0 if the ring is full.
 */
static __always_inline int submit(SleepSample *draft,
                                  struct task_struct *task,
                                  __u64 sp,
                                  __u64 n_blocks,
                                  const __u64 room,
                                  const Claim *claim,
                                  const Reach reach) {
        void *ring = reach == IN_TASK ? (void *) &ended : &ongoing;
        SleepSample *sample = bpf_ringbuf_reserve(ring, sizeof(SleepSample) + room * COPY_BLOCK_SIZE, 0);
        if (!sample)
                return 0;

        stack_read(sample->bytes, sp, n_blocks, room, task, reach);
        draft->size = n_blocks * COPY_BLOCK_SIZE;
        draft->time = bpf_ktime_get_ns();
        bpf_probe_read_kernel(sample, sizeof(*sample), draft);

        if (reach == FROM_OUTSIDE && !claim_take(claim, claim->now))
                bpf_ringbuf_discard(sample, BPF_RB_NO_WAKEUP); /* It woke, and the copy may be torn. */
        else if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > SLEEP_RING_SIZE / 3)
                bpf_ringbuf_submit(sample, BPF_RB_FORCE_WAKEUP);
        else
                bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
        return 1;
}

static __always_inline int
submit_fitted(SleepSample *draft, struct task_struct *task, const Claim *claim, const Reach reach) {
        struct pt_regs *regs = (struct pt_regs *) bpf_task_pt_regs(task);
        __u64 sp = ARCH_STACK_POINTER(regs),
              n_blocks = stack_blocks(task, sp, stack_top(task, regs, sp, reach), reach);

#define FIT(room)                                                                                           \
        if (n_blocks <= room)                                                                               \
        return submit(draft, task, sp, n_blocks, room, claim, reach)
        FIT(2);
        FIT(4);
        FIT(8);
        FIT(32);
        FIT(COPY_BLOCKS_MAX);
        return 0;
}

/* For every thread, since it may yet move into a chosen cgroup. The sweep does the same for older ones. */
SEC("tp_btf/task_newtask")
int BPF_PROG(perfd_fork, struct task_struct *task) {
        bpf_task_storage_get(&sleeps, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
        return 0;
}

/* What follows is a wait for the CPU, which is not blocked time. */
SEC("tp_btf/sched_wakeup")
int BPF_PROG(perfd_wake, struct task_struct *task) {
        Sleep *sleep = bpf_task_storage_get(&sleeps, task, NULL, 0);
        __u64 since = sleep ? __sync_lock_test_and_set(&sleep->since, 0) : 0, now;

        if (since > 0 && (now = bpf_ktime_get_ns()) > since)
                sleep->ended = now - since;
        return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(perfd_switch, _Bool preempted, struct task_struct *previous, struct task_struct *next) {
        Sleep *sleep;

        if (!preempted && SLEEPER(previous)->__state != TASK_RUNNING && is_chosen(previous) &&
            (sleep = bpf_task_storage_get(&sleeps, previous, NULL, 0)))
                sleep->since = bpf_ktime_get_ns();

        sleep = bpf_task_storage_get(&sleeps, next, NULL, 0);
        if (!sleep)
                return 0;

        __u64 weight = sleep->ended > 0 ? draw(sleep->ended, SLEEP_ENDED) : 0;
        *sleep = (Sleep){};
        SleepSample *draft = weight > 0 ? draft_of(SLEEP_ENDED) : NULL;
        if (!draft)
                return 0;
        if (draft->weight > 0)
                __sync_fetch_and_add(&control.n_lost[SLEEP_ENDED], 1);
        describe(draft, next, weight);

        /* The next thread's memory cannot be read from here. Waking a perf ring's readers makes the CPU
         * interrupt itself, and interrupts stay off until that thread has taken over. */
        bpf_perf_event_output(ctx, &bells, BPF_F_CURRENT_CPU, &weight, sizeof(__u32));
        return 0;
}

SEC("raw_tp/" ARCH_IRQ_WORK_TRACEPOINT)
int perfd_woken(void *context) {
        SleepSample *draft = draft_of(SLEEP_ENDED);

        if (!draft || draft->weight == 0)
                return 0;

        if (draft->tid != (__u32) bpf_get_current_pid_tgid() ||
            !submit_fitted(draft, bpf_get_current_task_btf(), NULL, IN_TASK))
                __sync_fetch_and_add(&control.n_lost[SLEEP_ENDED], 1);
        draft->weight = 0;
        return 0;
}

static __always_inline int is_blocked(struct task_struct *task) {
        return *(volatile unsigned *) &SLEEPER(task)->__state != TASK_RUNNING;
}

/* A sweep draws from what each sleep has lasted since the one before. */
SEC("iter.s/task")
int perfd_sweep(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;

        if (!task)
                return 0;

        Sleep *sleep = bpf_task_storage_get(&sleeps, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
        SleepSample *draft = draft_of(SLEEP_ONGOING);
        if (!sleep || !draft || !is_blocked(task))
                return 0;

        /* A cgroup that is chosen again must not be given the time in between. */
        if (!is_chosen(task)) {
                sleep->since = 0;
                return 0;
        }

        Claim claim = { sleep, *(volatile __u64 *) &sleep->since, bpf_ktime_get_ns() };
        if (claim.since > 0 && claim.now < claim.since + ONGOING_MIN)
                return 0;

        /* With no start, it has slept since before its cgroup was chosen, and its time counts from now. */
        __u64 weight = claim.since > 0 ? draw(claim.now - claim.since, SLEEP_ONGOING) : 0;
        if (weight == 0) {
                claim_take(&claim, claim.now);
                return 0;
        }

        describe(draft, task, weight);
        if (!submit_fitted(draft, task, &claim, FROM_OUTSIDE)) {
                /* It was drawn, so it keeps its weight for the next time. */
                claim_take(&claim, claim.now > weight ? claim.now - weight : claim.since);
                __sync_fetch_and_add(&control.n_lost[SLEEP_ONGOING], 1);
        }
        return 0;
}
