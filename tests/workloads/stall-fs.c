/* stall-fs FILE MARK MOUNT_POINT: serves FILE as MOUNT_POINT/program, and answers nothing while MARK exists.
 */

#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fuse.h>
#include <string.h>
#include <unistd.h>

static int file;
static const char *mark;

static int stall(void) {
        while (access(mark, F_OK) == 0)
                usleep(20000);
        return 0;
}

static int on_getattr(const char *path, struct stat *st, struct fuse_file_info *info) {
        stall();
        if (strcmp(path, "/program") == 0)
                return fstat(file, st);
        *st = (struct stat){ .st_mode = S_IFDIR | 0755 };
        return strcmp(path, "/") == 0 ? 0 : -ENOENT;
}

static int on_open(const char *path, struct fuse_file_info *info) {
        info->keep_cache = 1;
        return stall();
}

static int on_read(const char *path, char *buffer, size_t size, off_t offset, struct fuse_file_info *info) {
        stall();
        return (int) pread(file, buffer, size, offset);
}

int main(int argc, char *argv[]) {
        static const struct fuse_operations operations = {
                .getattr = on_getattr, .open = on_open, .flush = on_open, .read = on_read
        };
        char *arguments[] = { argv[0], (char *) "-f", (char *) "-oallow_other", argv[3], NULL };

        file = open(argv[1], O_RDONLY);
        mark = argv[2];
        return fuse_main(4, arguments, &operations, NULL);
}
