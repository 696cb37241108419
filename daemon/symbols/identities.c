#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "daemon/symbols/identities.h"

/* They count against root's fs.inotify.max_user_watches. */
#define WATCHES_MAX 1024

/* A write through a mapping shows only at the close, and an unlink as a change of attributes. */
#define CHANGES (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF)

typedef struct Entry {
        FileIdentity identity;
        int watch;
} Entry;

struct Identities {
        int inotify_fd;
        GHashTable *entries;
        unsigned generation; /* goes up at each change, which may be of a watch that is not entered yet */
        nsec_t checked;
};

static void *key_of(uint64_t dev, uint64_t inode) {
        return GSIZE_TO_POINTER(key_of_bytes((uint64_t[]){ dev, inode }, 2 * sizeof(uint64_t), 0));
}

static gboolean is_concerned(void *key, void *entry, void *userdata) {
        const struct inotify_event *event = userdata;

        return (event->mask & IN_Q_OVERFLOW) || event->wd == ((const Entry *) entry)->watch;
}

static void forget_changed(Identities *identities) {
        /* Events of files have no names, so all are of this size. */
        struct inotify_event event;

        while (read(identities->inotify_fd, &event, sizeof(event)) == sizeof(event)) {
                g_hash_table_foreach_remove(identities->entries, is_concerned, &event);
                identities->generation++;
        }
}

const FileIdentity *identities_find(Identities *identities, const MappedFile *file, nsec_t now) {
        if (identities->checked != now)
                forget_changed(identities);
        identities->checked = now;

        const Entry *entry = g_hash_table_lookup(identities->entries, key_of(file->dev, file->inode));
        return entry && entry->identity.changed <= file->mapped_at ? &entry->identity : NULL;
}

IdentityWatch identities_prepare(const Identities *identities) {
        bool has_room = g_hash_table_size(identities->entries) < WATCHES_MAX;

        return (IdentityWatch){ has_room ? identities->inotify_fd : -EBADF, -1, identities->generation };
}

/* inotify sees only the changes that go through this kernel. */
static bool is_local(int fd) {
        static const uint32_t types[] = { EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,      F2FS_SUPER_MAGIC,
                                          SQUASHFS_MAGIC,   EROFS_SUPER_MAGIC_V1, TMPFS_MAGIC };
        struct statfs fs;

        if (fstatfs(fd, &fs) < 0)
                return false;
        FOREACH_ARRAY (type, types, G_N_ELEMENTS(types))
                if (*type == (uint32_t) fs.f_type)
                        return true;
        return false;
}

void identity_watch_start(IdentityWatch *watch, const Located *located) {
        struct stat st;

        if (watch->inotify_fd < 0 || !is_local(located->fd))
                return;

        int number = inotify_add_watch(watch->inotify_fd, FD_PATH(located->fd), CHANGES | IN_ONESHOT);

        /* It may have changed before the watch began. */
        if (fstat(located->fd, &st) >= 0 && timespec_to_nsec(st.st_ctim) == located->identity.changed)
                watch->number = number;
}

void identities_add(Identities *identities, const IdentityWatch *watch, const FileIdentity *identity) {
        if (watch->number >= 0 && watch->generation == identities->generation)
                g_hash_table_insert(identities->entries, key_of(identity->dev, identity->inode),
                                    g_memdup2(&(Entry){ *identity, watch->number }, sizeof(Entry)));
}

Identities *identities_new(void) {
        Identities *identities = g_new(Identities, 1);

        *identities = (Identities){ inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                                    g_hash_table_new_full(NULL, NULL, NULL, g_free) };
        return identities;
}

void identities_free(Identities *identities) {
        fd_close(identities->inotify_fd);
        g_hash_table_unref(identities->entries);
        g_free(identities);
}
