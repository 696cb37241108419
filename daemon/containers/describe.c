#include <string.h>

#include "daemon/containers/describe.h"
#include "daemon/containers/layout.h"
#include "daemon/containers/names.h"
#include "daemon/containers/runtimes.h"

#define SHORT_ID_LENGTH 12

/* A user picks the names and ids of rootless containers freely. No runtime allows an @ in either, so with
 * the uid after one they cannot equal anyone else's. */
static char *owned_name(const char *name, uid_t owner) {
        if (!name || owner == 0)
                return g_strdup(name);
        return g_strdup_printf("%s@%u", name, owner);
}

static CgroupLabels *
describe_container(int root_fd, const Placement *placement, CgroupLabels labels, bool *ret_final) {
        g_auto(ContainerFacts) facts = {};

        *ret_final = placement->name || runtimes_read_facts(root_fd, placement, &facts);

        const char *name = placement->name ?: facts.name;
        g_autofree char *short_id = g_strndup(placement->id, SHORT_ID_LENGTH);
        g_autofree char *container = owned_name(name ?: short_id, placement->owner);
        g_autofree char *id = owned_name(placement->id, placement->owner);
        g_autofree char *workload = facts.pod ? pod_workload_name(facts.pod) : NULL;
        g_autofree char *service = workload && facts.k8s_namespace ?
                                           g_strjoin("/", facts.k8s_namespace, workload, NULL) :
                                           owned_name(facts.compose_service ?: name, placement->owner);

        labels.container = container;
        labels.container_id = id;
        labels.container_path = placement->path;
        labels.image = facts.image;
        labels.image_id = facts.image_id;
        labels.pod = facts.pod;
        labels.k8s_namespace = facts.k8s_namespace;
        labels.workload = workload;
        labels.service_name = service;
        return cgroup_labels_copy(&labels);
}

CgroupLabels *cgroup_describe(int root_fd, const char *raw_path, Identity id, bool *ret_final) {
        g_autofree char *path = g_utf8_make_valid(raw_path, -1);
        g_autofree char *unit = layout_find_unit(path);
        CgroupLabels labels = { .id = id, .path = path, .unit = unit };

        g_auto(Placement) placement = {};
        if (layout_find_container(root_fd, path, &placement))
                return describe_container(root_fd, &placement, labels, ret_final);

        g_autofree char *service = unit ? unit_service_name(unit) : NULL;
        labels.service_name = service;
        *ret_final = true;
        return cgroup_labels_copy(&labels);
}
