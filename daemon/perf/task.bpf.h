/* What the BPF programs read of a task. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "arch-bpf.h"
#include "daemon/perf/copier-abi.h"

#define COPY_SIZE_MAX ((COPY_BLOCKS_MAX - 1) * COPY_BLOCK_SIZE - COPY_RED_ZONE)
#define PF_KTHREAD 0x00200000

/* The few kernel fields that are read. libbpf finds their offsets in the running kernel's BTF. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct inode {
        unsigned long i_ino;
        long long i_size;
};
struct file {
        struct inode *f_inode;
};
struct mm_struct {
        unsigned long mmap_base, start_code, start_stack;
        unsigned long saved_auxv[1];
        struct file *exe_file;
};
struct vm_area_struct {
        unsigned long vm_end;
        const void *vm_ops;
};
struct upid {
        int nr;
};
struct pid {
        unsigned level;
        struct upid numbers[];
};
struct kernfs_node {
        __u64 id;
};
struct cgroup_subsys_state {
        struct cgroup *cgroup;
        struct cgroup_subsys_state *parent;
};
struct cgroup {
        struct cgroup_subsys_state self;
        struct kernfs_node *kn;
};
struct css_set {
        struct cgroup *dfl_cgrp;
};
struct task_struct {
        unsigned flags;
        struct mm_struct *mm;
        struct task_struct *group_leader;
        struct pid *thread_pid;
        __u64 start_boottime;
        struct css_set *cgroups;
        struct thread_struct thread;
};
struct bpf_iter_meta {
        struct seq_file *seq;
        __u64 seq_num;
};
struct bpf_iter__task {
        struct bpf_iter_meta *meta;
        struct task_struct *task;
};
#pragma clang attribute pop

/* Where a program runs. Only one that may sleep can read another task's memory. */
typedef enum Reach {
        IN_TASK,
        FROM_OUTSIDE,
} Reach;

static __always_inline long
read_user(void *to, __u32 size, __u64 address, struct task_struct *task, const Reach reach) {
        return reach == IN_TASK ? bpf_probe_read_user(to, size, (void *) address) :
                                  bpf_copy_from_user_task(to, size, (void *) address, task, 0);
}

static inline long note_anonymous_end(struct task_struct *task, struct vm_area_struct *area, __u64 *end) {
        *end = BPF_CORE_READ(area, vm_ops) ? 0 : BPF_CORE_READ(area, vm_end);
        return 0;
}

/* How many bytes may be read there. A read from outside takes real faults, which must reach neither a file
 * nor a device. */
static __always_inline __u64 readable_size(struct task_struct *task, __u64 address, const Reach reach) {
        __u64 end = 0;

        if (reach == IN_TASK)
                return ~0ULL;
        bpf_find_vma(task, address, note_anonymous_end, &end, 0);
        return end > address ? end - address : 0;
}

static __always_inline int is_near_above(__u64 top, __u64 sp) {
        return top >= sp && top - sp <= COPY_SIZE_MAX;
}

/* Returns 0 if it is not known. */
static __always_inline __u64 stack_top(struct task_struct *task,
                                       struct pt_regs *regs,
                                       __u64 sp,
                                       const Reach reach) {
        __u64 goroutine_stack[2];

        __u64 top = BPF_CORE_READ(task, mm, start_stack);
        if (is_near_above(top, sp))
                return top;

        /* A goroutine's descriptor opens with the bounds of its stack. */
        __u64 goroutine = ARCH_GOROUTINE(regs);
        if (readable_size(task, goroutine, reach) >= sizeof(goroutine_stack) &&
            read_user(goroutine_stack, sizeof(goroutine_stack), goroutine, task, reach) == 0 &&
            goroutine_stack[0] <= sp && is_near_above(goroutine_stack[1], sp) &&
            (goroutine_stack[0] | goroutine_stack[1]) % 2048 == 0 &&
            __builtin_popcountll(goroutine_stack[1] - goroutine_stack[0]) == 1)
                return goroutine_stack[1] - 1;

        /* glibc and musl put a thread's own data just above its stack. */
        top = ARCH_THREAD_POINTER(task);
        return is_near_above(top, sp) ? top : 0;
}

static __always_inline __u64 stack_start(__u64 sp) {
        return (sp - COPY_RED_ZONE) & ~(COPY_BLOCK_SIZE - 1);
}

static __always_inline __u64 stack_blocks(struct task_struct *task, __u64 sp, __u64 top, const Reach reach) {
        __u64 wanted = top > 0 ? (top - stack_start(sp)) / COPY_BLOCK_SIZE + 1 : COPY_BLOCKS_BLIND;
        __u64 readable = readable_size(task, stack_start(sp), reach) / COPY_BLOCK_SIZE;

        return wanted < readable ? wanted : readable;
}

/* Block by block, since a large local array leaves pages that were never touched. Those read as zeroes. */
static __always_inline void stack_read(
        __u8 *to, __u64 sp, __u64 n_blocks, const __u64 room, struct task_struct *task, const Reach reach) {
        __u64 start = stack_start(sp);

        for (__u64 i = 0; i < room; i++) {
                /* Or the compiler makes one bound of the two, in a form that older verifiers cannot follow.
                 */
                barrier_var(n_blocks);
                if (i >= n_blocks)
                        break;
                read_user(to + i * COPY_BLOCK_SIZE, COPY_BLOCK_SIZE, start + i * COPY_BLOCK_SIZE, task,
                          reach);
        }
}

static __always_inline __u64 cgroup_id_of(struct task_struct *task) {
        return BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
}

static __always_inline __u32 innermost_pid(struct task_struct *leader) {
        struct pid *pid = BPF_CORE_READ(leader, thread_pid);
        __u64 level = BPF_CORE_READ(pid, level);
        struct upid *upid =
                (void *) pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);

        return BPF_CORE_READ(upid, nr);
}
