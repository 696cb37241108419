/* What the stack copier's BPF program and its reader agree on. */
#pragma once

#include "daemon/perf/capture-abi.h"

#define COPY_BLOCK_SIZE 4096UL
#define COPY_BLOCKS_MAX 128
#define COPY_BLOCKS_BLIND 8 /* where the top of the stack cannot be found */
/* Below sp, where x86-64 code may keep what its unwind rules refer to. OpenSSL's SHA-512 does. */
#define COPY_RED_ZONE 128

typedef struct CopierSettings {
        __u64 period;
        __u64 wakeup_bytes;
        __u64 announces; /* a program that is new in its cgroup, by a wake-up */
} CopierSettings;

typedef struct StackCopy {
        CopyHeader header;
        __u64 sp;
        __u64 cgroup_id;
        __u64 started;
        CaptureKeys keys;
        __u32 uid, nspid;
        __u64 size; /* of bytes, which start at the block that holds the red zone's lowest byte */
        __u8 bytes[];
} StackCopy;
