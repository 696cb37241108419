/* Copies the part of the user stack that is in use, in the very interrupt that takes a CPU sample. A perf
 * record has a fixed size of under 64 KiB; these copies are as small or as large as the stack.
 *
 * It hangs on the expiry of the event's timer, not on the event itself: the kernel drops, with no record,
 * each sample of an event with a program that interrupts other BPF work. */

#include "daemon/perf/task.bpf.h"

/* The few kernel fields that are read. libbpf finds their offsets in the running kernel's BTF. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hrtimer {
        void *function;
};
struct hw_perf_event {
        struct hrtimer hrtimer;
        __u64 sample_period;
};
struct perf_event {
        struct hw_perf_event hw;
        __u64 id;
};
#pragma clang attribute pop

#include "daemon/perf/capture-targets.bpf.h"

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(__u64));
} event_of_cpu SEC(".maps");

const volatile CopierSettings settings = {};

#define PROGRAMS_SEEN 1024
#define ANNOUNCE_INTERVAL 1000000000ULL

__u64 programs_seen[PROGRAMS_SEEN], last_announced;

/* It may be gone, with its files, before the next drain. */
static __always_inline int is_worth_announcing(const StackCopy *copy) {
        __u64 key = key_mix(copy->keys.values[CAPTURE_KEY_PROGRAM], copy->cgroup_id);
        __u64 *seen = &programs_seen[key % PROGRAMS_SEEN];

        if (!settings.announces || *seen == key || copy->header.time < last_announced + ANNOUNCE_INTERVAL)
                return 0;

        *seen = key;
        last_announced = copy->header.time;
        return 1;
}

__u64 woken_at = -1;

/* Once for each drain, or the samples that come during one would set off the next. */
static __always_inline int is_filling(void) {
        __u64 position = bpf_ringbuf_query(&copies, BPF_RB_CONS_POS);

        if (position == woken_at || bpf_ringbuf_query(&copies, BPF_RB_AVAIL_DATA) <= settings.wakeup_bytes)
                return 0;

        woken_at = position;
        return 1;
}

/* Every timer in the kernel comes by here. Around most of them lies no event, and the reads give nonsense.
 */
static __always_inline int is_our_timer(void *timer, __u32 cpu) {
        struct perf_event *event = NULL;

        event = timer - bpf_core_field_offset(event->hw.hrtimer);
        if (BPF_CORE_READ(event, hw.sample_period) != settings.period)
                return 0;

        const __u64 *id = bpf_map_lookup_elem(&event_of_cpu, &cpu);
        return id && *id == BPF_CORE_READ(event, id);
}

/* room is a constant at each call, as the verifier demands of a reservation. */
static __always_inline int submit(const StackCopy *header, int announce, __u64 n_blocks, const __u64 room) {
        StackCopy *copy = bpf_ringbuf_reserve(&copies, sizeof(StackCopy) + room * COPY_BLOCK_SIZE, 0);
        if (!copy)
                return 0;

        stack_read(copy->bytes, header->sp, n_blocks, room, NULL, IN_TASK);
        *copy = *header;
        copy->size = n_blocks * COPY_BLOCK_SIZE;
        bpf_ringbuf_submit(copy, is_filling() || announce ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
        return 1;
}

static __always_inline int submit_fitted(const StackCopy *header, int announce, __u64 n_blocks) {
#define FIT(room)                                                                                           \
        if (n_blocks <= room)                                                                               \
        return submit(header, announce, n_blocks, room)
        FIT(1);
        FIT(2);
        FIT(3);
        FIT(4);
        FIT(5);
        FIT(6);
        FIT(8);
        FIT(12);
        FIT(16);
        FIT(24);
        FIT(32);
        FIT(48);
        FIT(72);
        FIT(COPY_BLOCKS_MAX);
        return 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int perfd_copy(const struct bpf_raw_tracepoint_args *context) {
        __u32 cpu = bpf_get_smp_processor_id();
        __u64 n_blocks = 0, top = 0;

        if (!is_our_timer((void *) context->args[0], cpu) || bpf_get_current_pid_tgid() == 0)
                return 0;

        struct task_struct *task = bpf_get_current_task_btf();
        struct task_struct *leader = BPF_CORE_READ(task, group_leader);
        StackCopy header = {
                .header = { bpf_ktime_get_ns(), cpu },
                .cgroup_id = bpf_get_current_cgroup_id(),
                .started = BPF_CORE_READ(leader, start_boottime),
                .uid = (__u32) bpf_get_current_uid_gid(),
                .nspid = innermost_pid(leader),
        };

        if (BPF_CORE_READ(task, mm) && !(BPF_CORE_READ(task, flags) & PF_KTHREAD)) {
                struct pt_regs *regs = (struct pt_regs *) bpf_task_pt_regs(task);

                header.sp = ARCH_STACK_POINTER(regs);
                capture_keys(task, header.started, &header.keys);
                top = stack_top(task, regs, header.sp, IN_TASK);
                n_blocks = stack_blocks(task, header.sp, top, IN_TASK);
        }

        /* The kernel writes the sample itself, so a full ring here costs only the stack. */
        if (n_blocks > 0 && submit_fitted(&header, is_worth_announcing(&header), n_blocks))
                capture((void *) context, task, &header, top);
        else
                submit(&header, 0, 0, 0);
        return 0;
}
