#include <fnmatch.h>
#include <string.h>

#include "daemon/containers/containers.h"
#include "daemon/status/status.h"
#include "daemon/tasks/cgroups.h"

/* A runtime writes its files a moment after it starts the container. Samples wait that long for the name,
 * and it is asked for a few more times after. */
#define DESCRIBE_WAIT NSEC_PER_SEC
#define DESCRIBE_FIRST_RETRY (100 * NSEC_PER_MSEC)
#define DESCRIBE_ATTEMPTS 10

#define KEEP_AFTER_REMOVAL (10 * NSEC_PER_SEC)

STATUS_GAUGE(tasks, cgroups, "Cgroups being followed");

typedef struct Cgroup {
        uint64_t id;
        char *path; /* as the kernel gave it */
        CgroupLabels *labels;
        bool excluded;
        nsec_t created, used;

        bool describing, described;
        unsigned n_attempts;
        nsec_t first_attempt, next_attempt;
} Cgroup;

struct Cgroups {
        Offload *offload;
        Hierarchy hierarchy;
        GHashTable *by_id;
        char **include, **exclude;

        bool scanning;
        nsec_t scanned; /* when the last finished scan began */
        unsigned size_after_scan;
};

typedef struct ScanJob {
        Job job;
        Cgroups *cgroups;
        Hierarchy hierarchy;
        nsec_t began;
        GHashTable *paths;
} ScanJob;

typedef struct DescribeJob {
        Job job;
        Cgroups *cgroups;
        char *path;
        Identity id;
        CgroupLabels *labels;
        bool final;
} DescribeJob;

/* The length of the longest listed pattern that fits this path or one above it; -1 if there is none. */
static ssize_t longest_ancestor(char *const *list, const char *path) {
        ssize_t longest = -1;

        STRV_FOREACH (ancestor, list) {
                size_t length = strlen(*ancestor);

                while (length > 0 && (*ancestor)[length - 1] == '/')
                        length--;

                g_autofree char *pattern = g_strndup(*ancestor, length);
                if (fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE) == 0)
                        longest = MAX(longest, (ssize_t) length);
        }
        return longest;
}

static void cgroup_apply_filter(void *key, void *value, void *userdata) {
        const Cgroups *cgroups = userdata;
        Cgroup *cgroup = value;
        const char *path = cgroup->path ?: "/";
        ssize_t included = longest_ancestor(cgroups->include, path),
                excluded = longest_ancestor(cgroups->exclude, path);

        cgroup->excluded = excluded >= 0 ? excluded >= included :
                                           included < 0 && cgroups->include && cgroups->include[0];
}

static void cgroup_set_path(Cgroups *cgroups, Cgroup *cgroup, const char *path) {
        g_autofree char *text = path ? g_utf8_make_valid(path, -1) : NULL;

        g_free(cgroup->path);
        g_free(cgroup->labels);
        cgroup->path = g_strdup(path);
        cgroup->labels = cgroup_labels_copy(
                &(CgroupLabels){ .id = { cgroups->hierarchy.dev, cgroup->id }, .path = text });
        cgroup_apply_filter(NULL, cgroup, cgroups);
}

static void cgroup_free(void *p) {
        Cgroup *cgroup = p;

        g_free(cgroup->path);
        g_free(cgroup->labels);
        g_free(cgroup);
}

static Cgroup *cgroup_ensure(Cgroups *cgroups, uint64_t id, nsec_t now) {
        Cgroup *cgroup = g_hash_table_lookup(cgroups->by_id, GSIZE_TO_POINTER(id));

        if (!cgroup) {
                cgroup = g_new(Cgroup, 1);
                *cgroup = (Cgroup){ .id = id, .created = now };
                cgroup_set_path(cgroups, cgroup, id == ROOT_CGROUP_ID ? "/" : NULL);
                g_hash_table_insert(cgroups->by_id, GSIZE_TO_POINTER(id), cgroup);
        }
        cgroup->used = now;
        return cgroup;
}

void cgroups_add(Cgroups *cgroups, uint64_t id, const char *path, nsec_t now) {
        Cgroup *cgroup = cgroup_ensure(cgroups, id, now);

        /* The kernel writes //toolong and the like for a path that it cannot give. */
        if (!cgroup->path && !g_str_has_prefix(path, "//"))
                cgroup_set_path(cgroups, cgroup, path);
}

static void scan_run(Job *job) {
        ScanJob *scan = (ScanJob *) job;

        scan->paths =
                scan->hierarchy.mount ? hierarchy_scan(&scan->hierarchy) : g_hash_table_new(NULL, NULL);
}

static void scan_add(void *id, void *path, void *userdata) {
        const ScanJob *scan = userdata;

        cgroups_add(scan->cgroups, GPOINTER_TO_SIZE(id), path, clock_now(CLOCK_MONOTONIC));
}

static gboolean scan_missed(void *id, void *value, void *userdata) {
        const ScanJob *scan = userdata;
        const Cgroup *cgroup = value;

        /* Without a view of the tree, a path that is dropped cannot be found again. */
        return cgroup->used < scan->began - (scan->hierarchy.mount ? KEEP_AFTER_REMOVAL : NSEC_PER_HOUR);
}

static void scan_finish(Job *job) {
        g_autofree ScanJob *scan = (ScanJob *) job;
        g_autoptr(GHashTable) paths = scan->paths;
        Cgroups *cgroups = scan->cgroups;

        if (paths) {
                g_hash_table_foreach(paths, scan_add, scan);
                g_hash_table_foreach_remove(cgroups->by_id, scan_missed, scan);
        }
        cgroups->scanning = false;
        cgroups->scanned = scan->began;
        cgroups->size_after_scan = paths && scan->hierarchy.mount ? g_hash_table_size(paths) :
                                                                    g_hash_table_size(cgroups->by_id);
}

static void scan_start(Cgroups *cgroups) {
        if (cgroups->scanning)
                return;

        ScanJob *scan = g_new(ScanJob, 1);
        *scan = (ScanJob){
                .job = { .lane = LANE(LANE_CGROUPS, 0), .run = scan_run, .finish = scan_finish },
                .cgroups = cgroups,
                .hierarchy = cgroups->hierarchy,
                .began = clock_now(CLOCK_MONOTONIC),
        };
        cgroups->scanning = true;
        offload_submit(cgroups->offload, &scan->job);
}

static void describe_run(Job *job) {
        DescribeJob *describe = (DescribeJob *) job;

        describe->labels = containers_describe(describe->path, describe->id, &describe->final);
}

static void describe_finish(Job *job) {
        g_autofree DescribeJob *describe = (DescribeJob *) job;
        g_autofree CgroupLabels *labels = describe->labels;
        Cgroup *cgroup = g_hash_table_lookup(describe->cgroups->by_id, GSIZE_TO_POINTER(describe->id.inode));

        g_free(describe->path);
        if (!cgroup)
                return;

        if (labels) {
                g_free(cgroup->labels);
                cgroup->labels = g_steal_pointer(&labels);
        }
        cgroup->describing = false;
        cgroup->described = describe->final || cgroup->n_attempts >= DESCRIBE_ATTEMPTS;
        cgroup->next_attempt = cgroup->first_attempt + (DESCRIBE_FIRST_RETRY << cgroup->n_attempts);
}

static void describe_start(Cgroups *cgroups, Cgroup *cgroup, nsec_t now) {
        DescribeJob *describe = g_new(DescribeJob, 1);

        *describe = (DescribeJob){
                .job = { .lane = LANE(LANE_CONTAINERS, 0), .run = describe_run, .finish = describe_finish },
                .cgroups = cgroups,
                .path = g_strdup(cgroup->labels->path),
                .id = cgroup->labels->id,
        };
        if (cgroup->n_attempts++ == 0)
                cgroup->first_attempt = now;
        cgroup->describing = true;
        offload_submit(cgroups->offload, &describe->job);
}

CgroupView cgroups_get(Cgroups *cgroups, uint64_t id, nsec_t now) {
        Cgroup *cgroup = cgroup_ensure(cgroups, id, now);
        CgroupView view = { cgroup->labels, cgroup->excluded };

        if (!cgroup->path) {
                view.pending = id != 0 && cgroups->hierarchy.mount && cgroups->scanned < cgroup->created;
                if (view.pending)
                        scan_start(cgroups);
        } else if (!cgroup->described && !cgroup->excluded) {
                if (!cgroup->describing && now >= cgroup->next_attempt)
                        describe_start(cgroups, cgroup, now);
                view.pending = now < cgroup->first_attempt + DESCRIBE_WAIT;
        }
        return view;
}

void cgroups_sweep(Cgroups *cgroups, nsec_t now) {
        unsigned size = g_hash_table_size(cgroups->by_id);

        if (size > cgroups->size_after_scan * 5 / 4 + 64 && now > cgroups->scanned + KEEP_AFTER_REMOVAL)
                scan_start(cgroups);
        status_set(&tasks_cgroups, size);
}

void cgroups_configure(Cgroups *cgroups, const Config *config) {
        g_strfreev(cgroups->include);
        g_strfreev(cgroups->exclude);
        cgroups->include = g_strdupv(config->include_cgroups);
        cgroups->exclude = g_strdupv(config->exclude_cgroups);
        g_hash_table_foreach(cgroups->by_id, cgroup_apply_filter, cgroups);
}

const Hierarchy *cgroups_hierarchy(const Cgroups *cgroups) {
        return &cgroups->hierarchy;
}

Cgroups *cgroups_new(Offload *offload) {
        Cgroups *cgroups = g_new(Cgroups, 1);

        *cgroups = (Cgroups){
                .offload = offload,
                .hierarchy = hierarchy_detect(),
                .by_id = g_hash_table_new_full(NULL, NULL, NULL, cgroup_free),
        };
        scan_start(cgroups);
        return cgroups;
}

void cgroups_free(Cgroups *cgroups) {
        g_hash_table_unref(cgroups->by_id);
        g_strfreev(cgroups->include);
        g_strfreev(cgroups->exclude);
        g_free(cgroups);
}
