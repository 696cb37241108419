#include <fcntl.h>
#include <inttypes.h>

#include "daemon/events/probes/site.h"

/* How much of a cgroup is looked at, once a second, for the roots that its processes have. */
#define PROCESSES_MAX 256
#define CGROUPS_MAX 64

void site_clear(Site *site) {
        site->file_fd = fd_close(site->file_fd);
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
        return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* perfd's own root may be a container's, or have a private /tmp. */
static uint32_t host_witness(void) {
        _cleanup_close_ int fd = open_root_of(1);

        return fd == -EACCES ? getpid() : 1;
}

static int open_file(Site *site, uint32_t pid, const char *path) {
        _cleanup_close_ int root_fd = open_root_of(pid);
        struct stat st;

        int fd = root_fd < 0 ? -ESRCH : open_in_root(root_fd, path, &st);
        if (fd < 0)
                return fd;

        site_clear(site);
        *site = (Site){
                { site->identity.cgroup, st.st_dev, st.st_ino, st.st_size, timespec_to_nsec(st.st_mtim) }, fd
        };
        return 0;
}

/* Of uint32_t: those of the cgroup, then those of the cgroups below it. */
static GArray *list_processes(const char *top) {
        g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
        GArray *pids = g_array_new(false, false, sizeof(uint32_t));

        g_ptr_array_add(folders, g_strdup(top));
        for (unsigned i = 0; i < folders->len; i++) {
                const char *folder = folders->pdata[i];
                g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
                g_autoptr(FILE) file = fopen(path, "re");
                g_autoptr(DIR) entries = opendir(folder);
                char line[32];

                while (file && pids->len < PROCESSES_MAX && fgets(line, sizeof(line), file))
                        g_array_append_vals(pids, &(uint32_t){ g_ascii_strtoull(line, NULL, 10) }, 1);

                for (const struct dirent *entry;
                     entries && folders->len < CGROUPS_MAX && (entry = readdir(entries));)
                        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
                                g_ptr_array_add(folders, g_build_filename(folder, entry->d_name, NULL));
        }
        return pids;
}

static int stat_root_of(uint32_t pid, struct stat *ret) {
        _cleanup_close_ int fd = open_root_of(pid);

        return fd < 0 ? fd : negative_errno(fstat(fd, ret));
}

/* A container's cgroup may also hold its supervisor, which has the host's root. So that root counts only
 * where there is no other. */
static int open_file_in_cgroup(Site *site, const char *folder, const char *path) {
        g_autoptr(GArray) pids = list_processes(folder);
        struct stat host = {}, tried = {}, root;
        uint32_t on_host = 0;
        int r = -ESRCH;

        stat_root_of(host_witness(), &host);
        FOREACH_ARRAY (pid, (const uint32_t *) pids->data, pids->len) {
                SiteIdentity before = site->identity;

                if (stat_root_of(*pid, &root) < 0 || is_same_file(&root, &tried))
                        continue;
                if (is_same_file(&root, &host)) {
                        on_host = on_host ?: *pid;
                        continue;
                }

                int opened = open_file(site, *pid, path);
                if (opened == -ESRCH)
                        continue;
                if (r >= 0 && (before.dev != site->identity.dev || before.inode != site->identity.inode))
                        return -ENOTUNIQ;
                r = r >= 0 ? r : opened;
                tried = root;
        }
        return r == -ESRCH && on_host != 0 ? open_file(site, on_host, path) : r;
}

static int explain_file(int r, const ProbeSpec *spec, Error *error) {
        const char *where = spec->cgroup ?: "the host";

        switch (r) {
        case -ESRCH:
                return error_set(error, r, "no process runs in %s, so there is nowhere to look for %s",
                                 where, spec->place);
        case -ENOTUNIQ:
                return error_set(error, r, "several containers in %s have a %s: name the cgroup of one",
                                 where, spec->place);
        case -ENOENT:
                return error_set(error, r, "%s has no file %s%s", where, spec->place,
                                 spec->cgroup ? "" : "; for a container's file, give its cgroup too");
        case -EBADFD:
                return error_set(error, r, "%s is not a regular file", spec->place);
        default:
                return error_set(error, r, "cannot open %s of %s: %m", spec->place, where);
        }
}

int site_find(const ProbeSpec *spec, const Hierarchy *hierarchy, Site *ret, Error *error) {
        _cleanup_(site_clear) Site site = SITE_NONE;
        g_autofree char *folder = NULL;
        struct stat st;

        if (probe_spec_has_cgroup(spec)) {
                if (!hierarchy->mount)
                        return error_set(error, ENOENT, "the host's cgroup tree is not at /sys/fs/cgroup");

                folder = g_strconcat(hierarchy->mount, spec->cgroup, NULL);
                if (stat(folder, &st) < 0 || !S_ISDIR(st.st_mode))
                        return error_set(error, ENOENT,
                                         "there is no cgroup %s; `perfctl labels cgroup` lists them",
                                         spec->cgroup);
                site.identity.cgroup = st.st_ino;
        }

        if (probe_spec_has_file(spec)) {
                int r = folder ? open_file_in_cgroup(&site, folder, spec->place) :
                                 open_file(&site, host_witness(), spec->place);
                if (r < 0)
                        return explain_file(r, spec, error);
        }

        *ret = site;
        site = SITE_NONE;
        return 0;
}
