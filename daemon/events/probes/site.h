/* The cgroup and the file that a probe's words stand for at the moment. Finding them can block. */
#pragma once

#include "daemon/config/probe-spec.h"
#include "daemon/symbols/locate.h"
#include "daemon/tasks/hierarchy.h"

/* When this changes, the probe must be placed again. What the probe does not name is 0. */
typedef struct SiteIdentity {
        uint64_t cgroup;
        uint64_t dev, inode, size;
        nsec_t modified;
} SiteIdentity;

typedef struct Site {
        SiteIdentity identity;
        int file_fd; /* O_PATH */
} Site;

#define SITE_NONE ((Site) { .file_fd = -EBADF })
void site_clear(Site *site);

int site_find(const ProbeSpec *spec, const Hierarchy *hierarchy, Site *ret, Error *error);
