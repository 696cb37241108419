/* Turns a cgroup's id into its labels. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/offload/offload.h"
#include "daemon/sample/sample.h"
#include "daemon/tasks/hierarchy.h"

typedef struct Cgroups Cgroups;

Cgroups *cgroups_new(Offload *offload);
/* After the offload has gone. */
void cgroups_free(Cgroups *cgroups);

const Hierarchy *cgroups_hierarchy(const Cgroups *cgroups);

/* Takes include_cgroups and exclude_cgroups. */
void cgroups_configure(Cgroups *cgroups, const Config *config);

void cgroups_add(Cgroups *cgroups, uint64_t id, const char *path, nsec_t now);

typedef struct CgroupView {
        const CgroupLabels *labels; /* the best so far; lasts until the next offload_collect() */
        bool excluded;
        bool pending; /* better is on its way, and worth waiting for */
} CgroupView;

/* An id of 0 stands for a cgroup that is not known. */
CgroupView cgroups_get(Cgroups *cgroups, uint64_t id, nsec_t now);

/* Forgets cgroups that are gone, since the kernel reports no removal. Called every few seconds. */
void cgroups_sweep(Cgroups *cgroups, nsec_t now);
