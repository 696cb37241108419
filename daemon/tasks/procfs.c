#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/tasks/mappings.h"
#include "daemon/tasks/procfs.h"

#define STAT_FIELD_STATE 3
#define STAT_FIELD_FLAGS 9
#define STAT_FIELD_START_TIME 22
#define PF_EXITING 0x4

static const char *const namespace_names[NAMESPACE_KIND_COUNT] = { "net",  "uts", "ipc",   "pid",
                                                                   "user", "mnt", "cgroup" };

static char *read_task_file(uint32_t tid, const char *name) {
        g_autofree char *path = g_strdup_printf("/proc/%" PRIu32 "/%s", tid, name);
        char *text = NULL;

        return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static char *namespace_path(uint32_t tid, NamespaceKind kind) {
        return g_strdup_printf("/proc/%" PRIu32 "/ns/%s", tid, namespace_names[kind]);
}

int procfs_open_namespace(uint32_t tid, NamespaceKind kind) {
        g_autofree char *path = namespace_path(tid, kind);

        return negative_errno(open(path, O_RDONLY | O_CLOEXEC));
}

static Identity read_namespace(uint32_t tid, NamespaceKind kind) {
        g_autofree char *path = namespace_path(tid, kind);
        struct stat st;

        return stat(path, &st) < 0 ? (Identity){} : (Identity){ st.st_dev, st.st_ino };
}

/* The name stands in parentheses, and may hold any byte itself. */
static int
read_stat(uint32_t tid, char name[static TASK_NAME_SIZE], nsec_t *ret_started, bool *ret_exiting) {
        g_autofree char *text = read_task_file(tid, "stat");
        const char *open = text ? strchr(text, '(') : NULL, *field = text ? strrchr(text, ')') : NULL;

        if (!open || !field)
                return -ESRCH;
        g_strlcpy(name, open + 1, MIN(field - open, TASK_NAME_SIZE));

        const char *flags = NULL;
        for (unsigned i = STAT_FIELD_STATE; field && i <= STAT_FIELD_START_TIME; i++) {
                field = strchr(field + 1, ' ');
                flags = i == STAT_FIELD_FLAGS ? field : flags;
        }
        if (!field)
                return -EBADMSG;
        *ret_exiting = strtoul(flags, NULL, 10) & PF_EXITING;
        *ret_started = strtoll(field, NULL, 10) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
        return 0;
}

static int read_status(uint32_t pid, uint32_t tid, TaskHints *facts) {
        g_autofree char *text = read_task_file(tid, "status");
        const char *tgid = text ? strstr(text, "\nTgid:") : NULL,
                   *uid = text ? strstr(text, "\nUid:") : NULL;

        if (!tgid || !uid || strtoul(tgid + strlen("\nTgid:"), NULL, 10) != pid)
                return -ESRCH;
        facts->uid = strtoul(uid + strlen("\nUid:"), NULL, 10);

        /* The pid in each of the task's namespaces, the innermost last. */
        const char *pids = strstr(text, "\nNStgid:");
        facts->nspid = pid;
        for (char *p = pids ? strchr(pids, '\t') : NULL; p && *p == '\t';)
                facts->nspid = strtoul(p, &p, 10);
        return 0;
}

static void mmap_record_clear(void *p) {
        g_free((char *) ((MmapRecord *) p)->path);
}

static int read_mappings(uint32_t tid, TaskSnapshot *snapshot) {
        g_autofree char *path = g_strdup_printf("/proc/%" PRIu32 "/maps", tid), *line = NULL;
        g_autoptr(FILE) file = fopen(path, "re");
        size_t allocated = 0;

        if (!file)
                return -errno;

        snapshot->mappings = g_array_new(false, false, sizeof(MmapRecord));
        g_array_set_clear_func(snapshot->mappings, mmap_record_clear);

        /* 55d0c0a1b000-55d0c0a30000 r-xp 00004000 fe:00 1234    /usr/bin/ls */
        while (snapshot->mappings->len < MAPPINGS_MAX && getline(&line, &allocated, file) > 0) {
                char *p = line;
                MmapRecord mmap = { .start = strtoull(p, &p, 16) };

                mmap.end = strtoull(p + 1, &p, 16);
                if (strnlen(p, 5) < 5 || p[3] != 'x')
                        continue;
                mmap.offset = strtoull(p + 5, &p, 16);
                unsigned major = strtoul(p, &p, 16), minor = strtoul(p + 1, &p, 16);
                mmap.dev = makedev(major, minor);
                mmap.inode = strtoull(p, &p, 10);
                p += strspn(p, " ");
                mmap.path = g_strndup(p, strcspn(p, "\n"));
                g_array_append_val(snapshot->mappings, mmap);
        }
        return 0;
}

int task_snapshot_read(
        TaskSnapshot *snapshot, uint32_t pid, uint32_t tid, bool with_process, const Hierarchy *hierarchy) {
        nsec_t thread_started;

        int r = read_status(pid, tid, &snapshot->facts) ?:
                        read_stat(pid, snapshot->comm, &snapshot->facts.started, &snapshot->is_exiting);
        if (r < 0)
                return r;

        if (tid == pid)
                strcpy(snapshot->name, snapshot->comm);
        else if ((r = read_stat(tid, snapshot->name, &thread_started, &snapshot->is_exiting)) < 0)
                return r;

        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++)
                snapshot->namespaces[kind] = read_namespace(tid, kind);

        if (hierarchy) {
                g_autofree char *text = read_task_file(tid, "cgroup");

                snapshot->cgroup_path =
                        text ? hierarchy_find_task(hierarchy, text, &snapshot->facts.cgroup_id) : NULL;
        }

        if (with_process) {
                g_autofree char *link = g_strdup_printf("/proc/%" PRIu32 "/exe", tid);

                snapshot->exe = g_file_read_link(link, NULL);
                read_mappings(tid, snapshot);
        }

        snapshot->facts.known = true;
        return 0;
}

void task_snapshot_clear(TaskSnapshot *snapshot) {
        g_free(snapshot->cgroup_path);
        g_free(snapshot->exe);
        g_clear_pointer(&snapshot->mappings, g_array_unref);
}

GArray *procfs_list_processes(void) {
        GArray *pids = g_array_new(false, false, sizeof(uint32_t));
        g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

        for (const char *name; proc && (name = g_dir_read_name(proc));)
                if (g_ascii_isdigit(name[0])) {
                        uint32_t pid = strtoul(name, NULL, 10);

                        g_array_append_val(pids, pid);
                }
        return pids;
}

int procfs_check(Error *error) {
        g_autofree char *self = g_file_read_link("/proc/self", NULL);

        if (!self || strtol(self, NULL, 10) != getpid())
                return error_set(
                        error, ESRCH,
                        "/proc is missing or belongs to another pid namespace. Mount this namespace's own "
                        "proc, or run perfd in the host's pid namespace.");
        return 0;
}

Identity procfs_own_namespace(NamespaceKind kind) {
        return read_namespace(getpid(), kind);
}
