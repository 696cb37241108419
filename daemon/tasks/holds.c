#include "daemon/tasks/holds.h"
#include "daemon/status/status.h"

#define BUSY_ENTRIES 200 /* between two sweeps */
#define HOLDS_MAX 256

STATUS_GAUGE(tasks, held_namespaces, "Namespaces held open because they fork often");

/* Opening can wait for a process, and closing for a mount. */
typedef struct Hold {
        Job job;
        uint32_t tid;
        NamespaceKind kind;
        int fd;
        bool opening, wanted;
} Hold;

struct Holds {
        Offload *offload;
        GHashTable *by_inode;
        uint64_t own_network;
};

static void open_run(Job *job) {
        Hold *hold = (Hold *) job;

        hold->fd = procfs_open_namespace(hold->tid, hold->kind);
}

static void open_finish(Job *job) {
        ((Hold *) job)->opening = false;
}

static void close_run(Job *job) {
        ((Hold *) job)->fd = fd_close(((Hold *) job)->fd);
}

static void hold_free(Job *job) {
        close_run(job);
        g_free(job);
}

static void want(Holds *holds, const Namespace *ns) {
        Hold *hold = g_hash_table_lookup(holds->by_inode, GSIZE_TO_POINTER(ns->id.inode));
        const Thread *oldest = ns->members.head->data;

        if (hold)
                hold->wanted = true;
        if (hold || g_hash_table_size(holds->by_inode) >= HOLDS_MAX)
                return;

        hold = g_new(Hold, 1);
        *hold = (Hold){
                .job = { LANE(LANE_PROCESS, oldest->process->pid), .run = open_run, .finish = open_finish },
                .tid = oldest->tid,
                .kind = ns->kind,
                .fd = -EBADF,
                .opening = true,
                .wanted = true,
        };
        g_hash_table_insert(holds->by_inode, GSIZE_TO_POINTER(ns->id.inode), hold);
        offload_submit(holds->offload, &hold->job);
}

static gboolean release_unless_wanted(void *inode, void *value, void *userdata) {
        const Holds *holds = userdata;
        Hold *hold = value;
        bool stays = hold->opening || (hold->wanted && hold->fd >= 0);

        hold->wanted = false;
        if (stays)
                return false;

        hold->job.run = close_run;
        hold->job.finish = hold_free;
        offload_submit(holds->offload, &hold->job);
        return true;
}

void holds_sweep(Holds *holds, GHashTable *namespaces) {
        GHashTableIter iterator;
        Namespace *ns;

        g_hash_table_iter_init(&iterator, namespaces);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &ns)) {
                /* Another network's devices must go when it does. Container runtimes hold it open anyway. */
                if (ns->n_entries >= BUSY_ENTRIES &&
                    (ns->kind != NAMESPACE_NET || ns->id.inode == holds->own_network))
                        want(holds, ns);
                ns->n_entries = 0;
        }
        g_hash_table_foreach_remove(holds->by_inode, release_unless_wanted, holds);
        status_set(&tasks_held_namespaces, g_hash_table_size(holds->by_inode));
}

bool holds_are_none(const Holds *holds) {
        return g_hash_table_size(holds->by_inode) == 0;
}

Holds *holds_new(Offload *offload) {
        Holds *holds = g_new(Holds, 1);

        *holds = (Holds){ offload, g_hash_table_new(NULL, NULL), procfs_own_namespace(NAMESPACE_NET).inode };
        return holds;
}

static void free_unless_stuck(void *inode, void *value, void *userdata) {
        Hold *hold = value;

        if (!hold->opening)
                hold_free(&hold->job);
}

void holds_free(Holds *holds) {
        g_hash_table_foreach(holds->by_inode, free_unless_stuck, NULL);
        g_hash_table_unref(holds->by_inode);
        g_free(holds);
}
