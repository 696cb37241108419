/* The memory of a profiled process. Reading it can block for ever, so all this runs on helper threads. What
 * is read is as untrusted as a file, and may be changing meanwhile. */
#pragma once

#include "common/macro.h"

/* For one batch. Past either, reads fail. */
#define TARGET_CALLS_MAX 65536
#define TARGET_BYTES_MAX (32 * MIB)

typedef struct Target {
        uint32_t tid;
        size_t n_calls, n_bytes;
} Target;

/* All or nothing. */
bool target_read(Target *target, uint64_t address, void *buffer, size_t size);

/* Whether reads now fail because the batch has had its share. */
bool target_is_spent(const Target *target);

typedef struct TargetPiece {
        uint64_t address;
        void *buffer;
        size_t size;
        bool ok; /* set by the read */
} TargetPiece;

/* As target_read() for each, in as few system calls as their failures allow. */
void target_read_many(Target *target, TargetPiece *pieces, size_t n_pieces);

/* The random bytes that the kernel gives a program at its exec, which tell it from any later one. */
typedef struct TargetSeal {
        uint64_t address;
        uint8_t bytes[16];
} TargetSeal;

int target_read_seal(uint32_t tid, TargetSeal *ret);
/* Fails with -ESTALE if the thread now runs another program. */
int target_check_seal(uint32_t tid, const TargetSeal *seal);
