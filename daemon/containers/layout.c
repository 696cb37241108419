#include <string.h>

#include "daemon/containers/layout.h"
#include "daemon/containers/names.h"

/* No runtime's own cgroup lies deeper, and every level costs a look at the runtimes' files. */
#define CONTAINER_DEPTH_MAX 8

#define HEX_ID "[0-9a-f]{64}"
#define NAME "(?<name>[^/]+)"
#define ID "(?<name>" HEX_ID ")"
/* systemd delegates no slice. */
#define SLICES "(?:/[^/]+\\.slice)*"
#define POD "/kubepods(?:/burstable|/besteffort)?/pod[0-9a-f-]+"
#define USER_MANAGER "/user\\.slice/user-(?<uid>[1-9]\\d{0,9})\\.slice/user@\\k<uid>\\.service(?:/[^/]+)*?"
#define AT(pattern) "^" pattern "(?=/|$)"

typedef enum LayoutKind {
        LAYOUT_OCI,
        LAYOUT_LXC,
        LAYOUT_NSPAWN,
} LayoutKind;

static const struct {
        LayoutKind kind;
        const char *pattern;
} layouts[] = {
        { LAYOUT_LXC, AT("/(?:lxc\\.payload[./]|lxc/)" NAME) },

        /* With the systemd cgroup driver. */
        { LAYOUT_OCI, AT(SLICES "/(?:docker|libpod|crio|cri-containerd|nerdctl)-" ID "\\.scope") },
        /* With the cgroupfs driver. */
        { LAYOUT_OCI, AT("/docker/" ID) },
        { LAYOUT_OCI, AT("/libpod_parent(?:/" HEX_ID ")?/libpod-" ID) },
        { LAYOUT_OCI, AT(POD "/(?:crio-)?" ID) },
        /* With the first in the kubelet and the second in containerd. */
        { LAYOUT_OCI, AT("/system\\.slice/containerd\\.service/[^/]+\\.slice:cri-containerd:" ID) },

        { LAYOUT_NSPAWN, AT(SLICES "/systemd-nspawn@" NAME "\\.service") },
        { LAYOUT_NSPAWN, AT("/machine\\.slice/(?:machine-)?" NAME "\\.scope(?=/payload|/supervisor)") },

        /* Anyone can make these, so they are marked with their owner. */
        { LAYOUT_OCI, AT(USER_MANAGER "/(?:docker|libpod|libpod-payload|nerdctl)-" ID "(?:\\.scope)?") },
        { LAYOUT_LXC, AT(USER_MANAGER "/lxc\\.payload\\." NAME) },
};

static Placement placement_from_match(LayoutKind kind, const GMatchInfo *match) {
        g_autofree char *name = g_match_info_fetch_named(match, "name");
        g_autofree char *uid = g_match_info_fetch_named(match, "uid");
        Placement placement = {
                .path = g_match_info_fetch(match, 0),
                .owner = uid ? (uid_t) g_ascii_strtoull(uid, NULL, 10) : 0,
        };

        if (kind == LAYOUT_OCI)
                placement.id = g_steal_pointer(&name);
        else {
                placement.name = kind == LAYOUT_NSPAWN ? unit_unescape(name) : g_steal_pointer(&name);
                placement.id = g_strconcat(kind == LAYOUT_NSPAWN ? "nspawn:" : "lxc:", placement.name, NULL);
        }
        return placement;
}

/* The match that ends soonest is the outermost. */
static bool find_by_layout(const char *path, Placement *ret) {
        g_auto(Placement) best = {};

        FOREACH_ARRAY (layout, layouts, G_N_ELEMENTS(layouts)) {
                g_autoptr(GMatchInfo) match = name_match(layout->pattern, path);
                int end;

                if (!match || !g_match_info_fetch_pos(match, 0, NULL, &end))
                        continue;
                if (best.path && strlen(best.path) <= (size_t) end)
                        continue;
                placement_clear(&best);
                best = placement_from_match(layout->kind, match);
        }
        if (!best.path)
                return false;

        *ret = best;
        best = (Placement){};
        return true;
}

/* For a parent of the operator's choosing, for Podman's --cgroups=split, and for containerd's own
 * /NAMESPACE/NAME. */
static bool find_by_runtime(int root_fd, const char *path, Placement *ret) {
        const char *end = path;

        for (unsigned depth = 1; *end && depth <= CONTAINER_DEPTH_MAX; depth++) {
                end = strchrnul(end + 1, '/');
                g_autofree char *cgroup = g_strndup(path, end - path);
                g_autofree char *id = name_capture("[-/](" HEX_ID ")$", cgroup);
                g_autofree char *name = id ? NULL : name_capture("^/[^/]+(?<!\\.slice)/([^/]+)$", cgroup);

                if ((id || name) && runtimes_confirm_cgroup(root_fd, id ?: name, cgroup)) {
                        *ret = (Placement){
                                .id = id ? g_steal_pointer(&id) :
                                           g_strconcat("containerd:", cgroup + 1, NULL),
                                .name = g_steal_pointer(&name),
                        };
                        ret->path = g_steal_pointer(&cgroup);
                        return true;
                }
        }
        return false;
}

bool layout_find_container(int root_fd, const char *path, Placement *ret) {
        return find_by_layout(path, ret) || find_by_runtime(root_fd, path, ret);
}

char *layout_find_unit(const char *path) {
        /* systemd puts _ before a name that could be taken for one of the kernel's files. */
        return name_capture("^(?!/lxc\\.)" SLICES "/_?([^/]+\\.(?:service|scope|socket|mount|swap))(?:/|$)",
                            path);
}
