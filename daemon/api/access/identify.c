/* A uid or a group counts only if its process lives on the host: a container's root is just a local caller.
 */
#include <fcntl.h>
#include <grp.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/api/access/access.h"
#include "daemon/api/access/holder.h"

static const char *const reader_groups[] = { "perfd", "adm", "wheel", "sudo", NULL };

/* Not the mount namespace: sandboxed services have their own, but keep the host's root directory. */
static const char *const home_marks[] = { "ns/user", "ns/pid", "ns/cgroup", "root", NULL };

/* The first group of the first match in one of a process's files, or NULL. */
static char *process_find(const char *process, const char *file, const char *pattern) {
        g_autofree char *path = g_build_filename(process, file, NULL), *text = NULL;
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL) || !g_regex_match(regex, text, 0, &match))
                return NULL;
        return g_match_info_fetch(match, 1);
}

static int process_stat(const char *process, const char *file, struct statx *ret) {
        g_autofree char *path = g_build_filename(process, file, NULL);

        /* The root directory may be on a filesystem that has stopped answering. */
        return negative_errno(statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_INO, ret));
}

/* The cgroup that a runtime made for the process, which gives away a container that shares all else. */
static char *process_container(const char *process) {
        return process_find(process, "cgroup", "([0-9a-f]{64}|/lxc[./][^/\n]+|/machine\\.slice/[^/\n]+)");
}

static bool process_lives_with(const char *process, const char *other) {
        STRV_FOREACH (mark, home_marks) {
                struct statx a, b;

                if (process_stat(process, *mark, &a) < 0 || process_stat(other, *mark, &b) < 0 ||
                    a.stx_ino != b.stx_ino || a.stx_dev_major != b.stx_dev_major ||
                    a.stx_dev_minor != b.stx_dev_minor)
                        return false;
        }

        g_autofree char *container = process_container(process), *others = process_container(other);
        /* A process that has just gone has no cgroup to show, so see that it is still there. */
        return g_strcmp0(container, others) == 0 && process_stat(process, "root", &(struct statx){}) >= 0;
}

/* Where perfd runs in a container, that container is as good as the host. */
static bool process_is_on_host(const char *process) {
        return process_lives_with(process, "/proc/self") || process_lives_with(process, "/proc/1");
}

/* NULL unless the process still runs as uid. Real ids, since a set-id program can inherit a socket. */
static char **process_groups(const char *process, uid_t uid) {
        g_autofree char *pattern = g_strdup_printf("\nUid:\t%u\t.*\nGid:\t(\\d+)", uid);
        g_autofree char *primary = process_find(process, "status", pattern);
        g_autofree char *others = process_find(process, "status", "\nGroups:\t(.*)");
        if (!primary || !others)
                return NULL;

        g_autofree char *all = g_strjoin(" ", primary, others, NULL);
        return g_strsplit(all, " ", -1);
}

static bool groups_contain(char **groups, gid_t gid) {
        g_autofree char *number = g_strdup_printf("%u", gid);

        return groups && g_strv_contains((const char *const *) groups, number);
}

static bool groups_may_read(char **groups) {
        const size_t size = MIB; /* for the list of members; only what is used becomes resident */
        g_autofree char *buffer = g_malloc(size);

        STRV_FOREACH (name, reader_groups) {
                struct group group, *found = NULL;

                if (getgrnam_r(*name, &group, buffer, size, &found) == 0 && found &&
                    groups_contain(groups, group.gr_gid))
                        return true;
        }
        return false;
}

/* Whether the /proc that a process has mounted hides other users' processes from these groups. */
static bool proc_hides(const char *process, char **groups) {
        g_autofree char *path = g_build_filename(process, "mounts", NULL);
        g_autoptr(FILE) mounts = fopen(path, "re");
        struct mntent mount;
        char buffer[4096];
        bool hides = false;

        if (!mounts)
                return true;

        while (getmntent_r(mounts, &mount, buffer, sizeof(buffer)))
                if (strcmp(mount.mnt_dir, "/proc") == 0) {
                        /* The strictest mode exempts no group. */
                        const char *exempt =
                                hasmntopt(&mount, "hidepid=ptraceable") ? NULL : hasmntopt(&mount, "gid");

                        hides = hasmntopt(&mount, "hidepid") &&
                                !(exempt &&
                                  groups_contain(groups, strtoul(exempt + strlen("gid="), NULL, 10)));
                }
        return hides;
}

Caller peer_identify(const Peer *peer) {
        _cleanup_close_ int holder_fd = -EBADF;
        int process_fd = peer->process_fd;

        if (peer->socket_inode != 0)
                process_fd = holder_fd = socket_holder_open(peer->uid, peer->socket_inode);
        if (process_fd < 0)
                return (Caller){ ACCESS_RESTRICTED, .sees_processes = false };

        /* By way of the descriptor, which never leads to a later owner of the pid. */
        g_autofree char *process = g_strdup_printf("/proc/self/fd/%d", process_fd);
        g_auto(GStrv) groups = process_is_on_host(process) ? process_groups(process, peer->uid) : NULL;

        if (groups && peer->uid == 0)
                return (Caller){ peer->transport == TRANSPORT_UNIX ? ACCESS_ADMIN : ACCESS_READ, true };
        if (groups && groups_may_read(groups))
                return (Caller){ ACCESS_READ, true };

        /* The host's mount counts too, since a caller can mount a /proc of their own. */
        return (Caller){ ACCESS_RESTRICTED, !proc_hides("/proc/1", groups) && !proc_hides(process, groups) };
}
