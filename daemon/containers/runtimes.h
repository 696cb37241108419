/* What Docker, Podman, containerd and CRI-O keep on disk about their containers. */
#pragma once

#include "common/macro.h"

/* A container, as far as its cgroup's path tells. */
typedef struct Placement {
        char *path; /* of its own cgroup */
        char *id;
        char *name;  /* NULL where only its runtime knows */
        uid_t owner; /* 0 unless it is rootless */
} Placement;

/* Each is NULL where it is not known. */
typedef struct ContainerFacts {
        char *name;
        char *image, *image_id;
        char *compose_service;
        char *pod, *k8s_namespace;
} ContainerFacts;

void placement_clear(Placement *placement);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Placement, placement_clear)
void container_facts_clear(ContainerFacts *facts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ContainerFacts, container_facts_clear)

/* Whether any runtime knows the container. */
bool runtimes_read_facts(int root_fd, const Placement *placement, ContainerFacts *ret);

/* Whether a runtime of the host's root put the container with this id in this cgroup. */
bool runtimes_confirm_cgroup(int root_fd, const char *id, const char *cgroup);
