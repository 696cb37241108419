/* Finds and opens the files behind a process's mappings. But for locator_new(), all of this can block for
 * ever, and runs on helper threads. */
#pragma once

#include <sys/stat.h>

#include "daemon/tasks/thread.h"

#define LOCATOR_ROOTS_MAX 4

/* All that it takes to reach a file, copied out of the collector's tables. */
typedef struct Locator {
        uint32_t tid;
        uint32_t
                roots[LOCATOR_ROOTS_MAX]; /* tasks that are likely to see the same files; 0 after the last */
        uint32_t uid, nspid;
        nsec_t started;

        uint64_t start, end, dev, inode;
        nsec_t mapped_at;
        char path[]; /* empty for anonymous memory */
} Locator;

/* For g_free(). */
Locator *locator_new(const Thread *thread, const Mapping *mapping);

/* One version of one file. */
typedef struct FileIdentity {
        uint64_t dev, inode, size;
        nsec_t modified, changed;
} FileIdentity;

/* Renaming or unlinking a file changes its ctime, and an upgrade does that to running programs. */
static inline bool file_has_same_contents(const FileIdentity *a, const FileIdentity *b) {
        return a->dev == b->dev && a->inode == b->inode && a->size == b->size && a->modified == b->modified;
}

typedef struct Located {
        int fd; /* O_PATH */
        FileIdentity identity;
        bool is_system_file; /* of the host's own system, which nobody waits to unmount */
} Located;

#define LOCATED_NONE ((Located) { .fd = -EBADF })
void located_clear(Located *located);

/* All 64-bit processes have the same vDSO as perfd. A 32-bit one, which lies below 4 GiB, has its own. */
static inline bool vdso_is_native(uint64_t address) {
        return address > UINT32_MAX;
}

static inline bool path_is_of_system(const char *path) {
        return g_str_has_prefix(path, "/usr/") || g_str_has_prefix(path, "/lib");
}

int locate_mapped_file(const Locator *locator, Located *ret);
int locate_perf_map(const Locator *locator, Located *ret);

/* A path to what the descriptor refers to. It lasts for the block. */
#define FD_PATH(fd) fd_format_path((char[FD_PATH_SIZE]) {}, fd)
#define FD_PATH_SIZE 32
const char *fd_format_path(char buffer[static FD_PATH_SIZE], int fd);

/* Opens for reading what an O_PATH descriptor refers to. */
int fd_reopen(int path_fd);

/* An O_PATH descriptor of a regular file, which no link can lead out of the root. */
int open_in_root(int root_fd, const char *path, struct stat *ret_stat);

int open_root_of(uint32_t tid);
/* The first root of the locator that can be opened. */
int locator_open_root(const Locator *locator);
