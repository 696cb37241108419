/* What the BPF programs for off-CPU time and their reader agree on. */
#pragma once

#include "arch-registers.h"
#include "daemon/perf/copier-abi.h"

#define SLEEP_RING_SIZE (2 << 20)
#define SLEEP_CGROUPS_MAX 1024
#define SLEEP_KERNEL_FRAMES_MAX 64

/* How a stretch of blocked time was found. Each way is thinned by itself, so that a pool of idle threads
 * takes no samples from those that work. */
typedef enum SleepSource {
        SLEEP_ENDED,
        SLEEP_ONGOING,
        SLEEP_SOURCE_COUNT,
} SleepSource;

/* A stretch of this many nanoseconds or more is always sampled. A shorter one is sampled with a chance in
 * proportion to its length, and then weighs the threshold. */
typedef struct SleepControl {
        __u64 thresholds[SLEEP_SOURCE_COUNT];
        __u64 n_lost[SLEEP_SOURCE_COUNT];
} SleepControl;

typedef struct SleepSample {
        __u64 time, weight;
        __u64 cgroup_id, started;
        __u32 pid, tid, nspid, uid, cpu;
        __u32 is_32_bit;
        __u32 n_kernel_frames;
        __u32 size; /* of bytes, which start as in a StackCopy */
        __u64 registers[ARCH_REGISTER_COUNT];
        __u64 kernel_frames[SLEEP_KERNEL_FRAMES_MAX];
        __u8 bytes[];
} SleepSample;
