/* Scope-bound cleanup and loops, beyond what GLib gives. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define CACHE_LINE_SIZE 64

#define FOREACH_ARRAY(item, array, n)                                                                       \
        for (typeof(*(array)) *item = (array), *item##_end = item ? item + (n) : NULL; item != item##_end;  \
             item++)

/* Walks a GPtrArray of Type pointers. */
#define FOREACH_POINTER(Type, item, array)                                                                  \
        for (Type * item, **item##_slot = (Type **) (array)->pdata;                                         \
             item##_slot && item##_slot < (Type **) (array)->pdata + (array)->len &&                        \
             (item = *item##_slot, true);                                                                   \
             item##_slot++)

#define STRV_FOREACH(item, strv) for (typeof(&(strv)[0]) item = (strv); item && *item; item++)

/* -1, 0 or 1, for sorting. */
#define CMP(a, b) (((a) > (b)) - ((a) < (b)))

/* Binary search: how many of the indices i in [0, n) meet a condition that holds for a first part of them.
 */
#define PARTITION_POINT(i, n, condition)                                                                    \
        ({                                                                                                  \
                size_t low_ = 0, high_ = (n);                                                               \
                while (low_ < high_) {                                                                      \
                        size_t i = (low_ + high_) / 2;                                                      \
                        if (condition)                                                                      \
                                low_ = i + 1;                                                               \
                        else                                                                                \
                                high_ = i;                                                                  \
                }                                                                                           \
                low_;                                                                                       \
        })

static inline void prefetch_bytes(const void *bytes, size_t size) {
        for (size_t offset = 0; offset < size; offset += CACHE_LINE_SIZE)
                __builtin_prefetch((const char *) bytes + offset);
}

/* Where a key belongs in a table of 2^bits slots. */
static inline size_t hash_index(uint64_t key, unsigned bits) {
        return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* Returns -EBADF, so that `fd = fd_close(fd)` also marks the variable as closed. Keeps errno. */
static inline int fd_close(int fd) {
        if (fd >= 0) {
                int saved = errno;
                close(fd);
                errno = saved;
        }
        return -EBADF;
}

static inline void fd_closep(const int *fd) {
        fd_close(*fd);
}

/* Moves ownership of a descriptor out of a variable. */
static inline int fd_take(int *fd) {
        int taken = *fd;
        *fd = -EBADF;
        return taken;
}

#define _cleanup_close_ _cleanup_(fd_closep)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* The result of a call that reports failure in errno, as a value or a negative errno. */
static inline int negative_errno(int result) {
        return result < 0 ? -errno : result;
}
