/* Stands in for the memory of a process. Link with --wrap=process_vm_readv. */
#pragma once

#include <sys/uio.h>

#include "tests/fuzz/fuzz.h"

static struct {
        uint64_t base;
        uint8_t *bytes;
        size_t size;
} memory;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, size_t n, const struct iovec *remote);

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, size_t n, const struct iovec *remote) {
        size_t total = 0;

        for (size_t i = 0; i < n; i++) {
                size_t offset = (uintptr_t) remote[i].iov_base - memory.base;

                if (offset > memory.size || remote[i].iov_len > memory.size - offset)
                        break;
                if (local[i].iov_len > 0)
                        memcpy(local[i].iov_base, memory.bytes + offset, local[i].iov_len);
                total += local[i].iov_len;
        }
        return (ssize_t) total;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Takes the rest of the input, and zeroes up to that size. Returns the bytes, for g_free(). */
static inline uint8_t *memory_fill(uint64_t base, Input *input, size_t size) {
        memory.base = base;
        memory.bytes = g_malloc(size);
        memory.size = size;
        input_take(input, memory.bytes, size);
        return memory.bytes;
}
