#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>

#include "daemon/runtimes/target.h"

#define PIECES_PER_CALL 256

static int read_memory(uint32_t tid, uint64_t address, void *buffer, size_t size) {
        ssize_t n = process_vm_readv((pid_t) tid, &(struct iovec){ buffer, size }, 1,
                                     &(struct iovec){ (void *) address, size }, 1, 0);

        return n < 0 ? -errno : (size_t) n == size ? 0 : -EFAULT;
}

bool target_is_spent(const Target *target) {
        return target->n_calls > TARGET_CALLS_MAX || target->n_bytes > TARGET_BYTES_MAX;
}

static bool target_charge(Target *target, size_t size) {
        target->n_calls++;
        target->n_bytes += MIN(size, TARGET_BYTES_MAX + 1);
        return !target_is_spent(target);
}

bool target_read(Target *target, uint64_t address, void *buffer, size_t size) {
        return target_charge(target, size) && read_memory(target->tid, address, buffer, size) >= 0;
}

/* The kernel stops at the first piece that fails. Returns how many were dealt with, that one included. */
static size_t read_until_failure(Target *target, TargetPiece *pieces, size_t n_pieces) {
        struct iovec local[PIECES_PER_CALL], remote[PIECES_PER_CALL];
        size_t total = 0;

        for (size_t i = 0; i < n_pieces; i++) {
                local[i] = (struct iovec){ pieces[i].buffer, pieces[i].size };
                remote[i] = (struct iovec){ (void *) pieces[i].address, pieces[i].size };
                total += pieces[i].size;
        }

        ssize_t left = target_charge(target, total) ?
                               process_vm_readv((pid_t) target->tid, local, n_pieces, remote, n_pieces, 0) :
                               -1;
        for (size_t i = 0; i < n_pieces; i++) {
                left -= (ssize_t) pieces[i].size;
                pieces[i].ok = left >= 0;
                if (left < 0)
                        return i + 1;
        }
        return n_pieces;
}

void target_read_many(Target *target, TargetPiece *pieces, size_t n_pieces) {
        for (size_t done = 0; done < n_pieces;)
                done += read_until_failure(target, pieces + done, MIN(n_pieces - done, PIECES_PER_CALL));
}

int target_read_seal(uint32_t tid, TargetSeal *ret) {
        Elf64_auxv_t entries[64];
        char path[64];

        snprintf(path, sizeof(path), "/proc/%" PRIu32 "/auxv", tid);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t size = fd < 0 ? fd : read(fd, entries, sizeof(entries));
        if (size < 0)
                return -errno;

        FOREACH_ARRAY (entry, entries, size / sizeof(*entry))
                if (entry->a_type == AT_RANDOM) {
                        TargetSeal seal = { entry->a_un.a_val };

                        int r = read_memory(tid, seal.address, seal.bytes, sizeof(seal.bytes));
                        if (r >= 0)
                                *ret = seal;
                        return r;
                }
        return -ESRCH;
}

int target_check_seal(uint32_t tid, const TargetSeal *seal) {
        uint8_t bytes[sizeof(seal->bytes)];

        int r = read_memory(tid, seal->address, bytes, sizeof(bytes));
        return r == -EFAULT || (r >= 0 && memcmp(bytes, seal->bytes, sizeof(bytes)) != 0) ? -ESTALE : r;
}
