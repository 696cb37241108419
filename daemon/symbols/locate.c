#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "daemon/symbols/locate.h"

#define VDSO_SIZE_MAX (64 * KIB)

Locator *locator_new(const Thread *thread, const Mapping *mapping) {
        const Process *process = thread->process;
        const MappedFile *file = mapping->file;
        const Namespace *mounts = thread->namespaces[NAMESPACE_MNT];
        size_t path_size = file ? strlen(file->path) + 1 : 1;
        Locator *locator = g_malloc0(sizeof(Locator) + path_size);
        uint32_t *root = locator->roots;

        *locator = (Locator){ .uid = thread->uid,
                              .nspid = process->nspid,
                              .started = process->started,
                              .start = mapping->start,
                              .end = mapping->end };
        if (file) {
                locator->dev = file->dev;
                locator->inode = file->inode;
                locator->mapped_at = file->mapped_at;
                memcpy(locator->path, file->path, path_size);
        }

        const Thread *live = process_live_thread(process);
        if (live)
                locator->tid = *root++ = live->tid;

        /* For a process that has gone: the oldest and the newest of its mount namespace, and its parent,
         * which may share a chroot with it. */
        if (mounts && mounts->members.length > 0) {
                *root++ = ((Thread *) mounts->members.head->data)->tid;
                *root++ = ((Thread *) mounts->members.tail->data)->tid;
        }
        *root = process->parent_pid;
        return locator;
}

void located_clear(Located *located) {
        located->fd = fd_close(located->fd);
}

const char *fd_format_path(char buffer[static FD_PATH_SIZE], int fd) {
        snprintf(buffer, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
        return buffer;
}

int fd_reopen(int path_fd) {
        /* Without O_NONBLOCK, a lease on the file would hold us up. */
        return negative_errno(open(FD_PATH(path_fd), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
}

/* Takes the result of an open. Merely opening a device or a FIFO for reading can have effects. */
static int keep_if_regular(int opened, struct stat *ret_stat) {
        _cleanup_close_ int fd = opened;

        if (fd < 0 || fstat(fd, ret_stat) < 0)
                return -errno;
        return S_ISREG(ret_stat->st_mode) ? fd_take(&fd) : -EBADFD;
}

static int open_resolved(int folder_fd, const char *path, uint64_t resolve, struct stat *ret_stat) {
        struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve | RESOLVE_NO_MAGICLINKS };

        return keep_if_regular((int) syscall(SYS_openat2, folder_fd, path, &how, sizeof(how)), ret_stat);
}

int open_in_root(int root_fd, const char *path, struct stat *ret_stat) {
        return open_resolved(root_fd, path, RESOLVE_IN_ROOT, ret_stat);
}

int open_root_of(uint32_t tid) {
        char path[64];

        snprintf(path, sizeof(path), "/proc/%" PRIu32 "/root", tid);
        return negative_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int locator_open_root(const Locator *locator) {
        int r = -ESRCH;

        for (size_t i = 0; i < LOCATOR_ROOTS_MAX && locator->roots[i] != 0 && r < 0; i++)
                r = open_root_of(locator->roots[i]);
        return r;
}

static FileIdentity identity_of(const struct stat *st) {
        return (FileIdentity){ st->st_dev, st->st_ino, st->st_size, timespec_to_nsec(st->st_mtim),
                               timespec_to_nsec(st->st_ctim) };
}

static bool is_exactly_mapped_file(const Locator *locator, const struct stat *st) {
        return st->st_dev == locator->dev && st->st_ino == locator->inode;
}

/* overlayfs and btrfs give stat() another dev than mappings have, and overlayfs may add its layer to the
 * upper bits of the inode. Only a file seen through the right mounts may pass on that excuse. */
static bool is_mapped_file(const Locator *locator, int fd, const struct stat *st) {
        struct statfs fs;

        return is_exactly_mapped_file(locator, st) ||
               ((uint32_t) st->st_ino == (uint32_t) locator->inode && fstatfs(fd, &fs) >= 0 &&
                (fs.f_type == OVERLAYFS_SUPER_MAGIC || fs.f_type == BTRFS_SUPER_MAGIC));
}

/* A path may by now lead to a file that was written over, or to a new one that got the same inode number. */
static bool is_unchanged(const Locator *locator, const struct stat *st) {
        return timespec_to_nsec(st->st_ctim) <= locator->mapped_at;
}

static int open_on_host(const Locator *locator, struct stat *st) {
        _cleanup_close_ int fd = open_resolved(AT_FDCWD, locator->path, RESOLVE_NO_SYMLINKS, st);

        return fd >= 0 && is_exactly_mapped_file(locator, st) && is_unchanged(locator, st) ? fd_take(&fd) :
                                                                                             -ENOENT;
}

static int open_link(const Locator *locator, const char *link, struct stat *st) {
        _cleanup_close_ int fd = keep_if_regular(open(link, O_PATH | O_CLOEXEC), st);

        return fd >= 0 && is_mapped_file(locator, fd, st) ? fd_take(&fd) : -ENOENT;
}

/* madvise() and mlock() split a mapping with no record. */
static int open_first_piece(const Locator *locator, struct stat *st) {
        g_autofree char *pattern =
                g_strdup_printf("/proc/%" PRIu32 "/map_files/%" PRIx64 "-*", locator->tid, locator->start);
        _cleanup_(globfree) glob_t links = {};

        return glob(pattern, GLOB_NOSORT, NULL, &links) == 0 ? open_link(locator, links.gl_pathv[0], st) :
                                                               -ENOENT;
}

/* Works for deleted and replaced files too, as long as the process lives. */
static int open_through_mapping(const Locator *locator, struct stat *st) {
        char mapping[96], exe[64];

        snprintf(mapping, sizeof(mapping), "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, locator->tid,
                 locator->start, locator->end);
        snprintf(exe, sizeof(exe), "/proc/%" PRIu32 "/exe", locator->tid);

        if (locator->tid == 0)
                return -ENOENT;

        int fd = open_link(locator, mapping, st);
        if (fd < 0)
                fd = open_link(locator, exe, st);
        return fd < 0 ? open_first_piece(locator, st) : fd;
}

static int open_through_roots(const Locator *locator, struct stat *st) {
        for (size_t i = 0; i < LOCATOR_ROOTS_MAX && locator->roots[i] != 0; i++) {
                _cleanup_close_ int root_fd = open_root_of(locator->roots[i]);
                _cleanup_close_ int fd = root_fd < 0 ? root_fd : open_in_root(root_fd, locator->path, st);

                if (fd >= 0 && is_mapped_file(locator, fd, st) && is_unchanged(locator, st))
                        return fd_take(&fd);
        }
        return -ENOENT;
}

static int locate_vdso(const Locator *locator, Located *ret) {
        size_t size = locator->end - locator->start;
        bool is_native = vdso_is_native(locator->start);

        if (size > VDSO_SIZE_MAX)
                return -EFBIG;

        g_autofree void *bytes = g_malloc(size);
        struct iovec from = { (void *) (is_native ? getauxval(AT_SYSINFO_EHDR) : locator->start), size };
        ssize_t n = process_vm_readv(is_native ? getpid() : (pid_t) locator->tid,
                                     &(struct iovec){ bytes, size }, 1, &from, 1, 0);
        if (n < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
                return -ENOENT;

        _cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);
        if (fd < 0 || write(fd, bytes, n) != n)
                return -EIO;

        *ret = (Located){ fd_take(&fd),
                          { .inode = key_of_bytes(bytes, n, 0), .size = n },
                          .is_system_file = true };
        return 0;
}

int locate_mapped_file(const Locator *locator, Located *ret) {
        const char *path = locator->path;
        struct stat st;

        if (path[0] == '[')
                return locate_vdso(locator, ret);

        /* Through our own root where that will do, so as to pin none of a container's mounts. */
        int fd = path_is_of_system(path) ? open_on_host(locator, &st) : -ENOENT;
        bool is_system_file = fd >= 0;
        if (fd < 0)
                fd = open_through_mapping(locator, &st);
        if (fd < 0)
                fd = open_through_roots(locator, &st);
        if (fd < 0)
                fd = open_on_host(locator, &st);
        if (fd < 0)
                return fd;

        *ret = (Located){ fd, identity_of(&st), is_system_file };
        return 0;
}

int locate_perf_map(const Locator *locator, Located *ret) {
        _cleanup_close_ int root_fd = locator_open_root(locator);
        char path[64];
        struct stat st;

        if (root_fd < 0)
                return root_fd;

        snprintf(path, sizeof(path), "/tmp/perf-%" PRIu32 ".map", locator->nspid);
        _cleanup_close_ int fd = open_resolved(root_fd, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS, &st);
        if (fd < 0)
                return fd;

        /* Anyone can write to /tmp, and an earlier process with this pid may have left its map there. */
        if ((st.st_uid != locator->uid && st.st_uid != 0) || st.st_nlink != 1 ||
            timespec_to_nsec(st.st_mtim) < locator->started - 20 * NSEC_PER_MSEC)
                return -EPERM;

        *ret = (Located){ fd_take(&fd), identity_of(&st) };
        return 0;
}
