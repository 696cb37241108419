#include <string.h>

#include "daemon/containers/host.h"
#include "daemon/containers/names.h"
#include "daemon/containers/runtimes.h"

#define LABEL_LENGTH_MAX 512

static const char *const containerd_states[] = {
        "/run/containerd",
        "/run/k3s/containerd",
        "/run/k0s/containerd",
        "/run/docker/containerd/daemon",
        "/var/snap/microk8s/common/run/containerd",
        NULL,
};

static const char *const storage_drivers[] = { "overlay", "btrfs", "zfs", "vfs", NULL };

void placement_clear(Placement *placement) {
        g_free(placement->path);
        g_free(placement->id);
        g_free(placement->name);
}

void container_facts_clear(ContainerFacts *facts) {
        g_free(facts->name);
        g_free(facts->image);
        g_free(facts->image_id);
        g_free(facts->compose_service);
        g_free(facts->pod);
        g_free(facts->k8s_namespace);
}

static char *label_new(const char *text) {
        return text && *text ? g_utf8_make_valid(text, (gssize) strnlen(text, LABEL_LENGTH_MAX)) : NULL;
}

static char *member_label(json_object *object, const char *key) {
        return label_new(json_member_string(object, key));
}

static char *image_id_label(const char *id) {
        g_autofree char *valid = label_new(id);
        g_autofree char *hex = valid ? name_capture("^(?:sha256:)?([0-9a-f]{64})$", valid) : NULL;

        return hex ? g_strconcat("sha256:", hex, NULL) : NULL;
}

static bool is_array(json_object *object) {
        return json_object_is_type(object, json_type_array);
}

/* An image brings labels of its own, which Docker merges with the container's. Those of Kubernetes count
 * only in the kubelet's part of the tree. */
static bool placed_by_kubelet(const Placement *placement) {
        return placement->owner == 0 && strstr(placement->path, "kubepods");
}

static void read_kubelet_labels(json_object *labels, ContainerFacts *facts) {
        facts->name = member_label(labels, "io.kubernetes.container.name");
        facts->pod = member_label(labels, "io.kubernetes.pod.name");
        facts->k8s_namespace = member_label(labels, "io.kubernetes.pod.namespace");
}

static char *user_data_directory(const Host *host, const char *below) {
        g_autofree char *home = host_find_home(host);

        return home ? g_build_filename(home, ".local/share", below, NULL) : NULL;
}

static char *docker_data_root(const Host *host) {
        if (host->owner != 0)
                return user_data_directory(host, "docker");

        g_autoptr(json_object) settings = host_read_json(host, "/etc/docker/daemon.json");
        return g_strdup(json_member_string(settings, "data-root") ?: "/var/lib/docker");
}

static bool read_docker(const Host *host, const Placement *placement, ContainerFacts *facts) {
        g_autofree char *data_root = docker_data_root(host);
        const char *const roots[] = { data_root, "/var/snap/docker/common/var-lib-docker", NULL };
        g_autoptr(json_object) container = NULL;

        for (const char *const *root = roots; *root && !container; root++)
                container = host_read_json(host, "%s/containers/%s/config.v2.json", *root, placement->id);

        const char *name = json_member_string(container, "Name");
        if (!name)
                return false;

        json_object *config = json_object_object_get(container, "Config");
        json_object *labels = json_object_object_get(config, "Labels");
        if (placed_by_kubelet(placement))
                read_kubelet_labels(labels, facts);
        if (!facts->name)
                facts->name = label_new(name + (name[0] == '/'));
        facts->image = member_label(config, "Image");
        facts->image_id = image_id_label(json_member_string(container, "Image"));
        /* Compose also stamps the service on the images that it builds, but this only on containers. */
        if (json_member_string(labels, "com.docker.compose.oneoff"))
                facts->compose_service = member_label(labels, "com.docker.compose.service");
        return true;
}

static bool bundle_has_cgroup(json_object *bundle, const char *cgroup) {
        const char *path = json_member_string(json_object_object_get(bundle, "linux"), "cgroupsPath");
        g_autofree char *canonical = path && path[0] == '/' ? g_canonicalize_filename(path, "/") : NULL;

        return g_strcmp0(canonical, cgroup) == 0;
}

/* The OCI configuration of a running task, in whichever of containerd's namespaces. Where two have a task
 * of that name, cgroup picks one. */
static json_object *containerd_find_bundle(const Host *host, const char *id, const char *cgroup) {
        STRV_FOREACH (state, containerd_states) {
                g_autofree char *tasks = g_build_filename(*state, "io.containerd.runtime.v2.task", NULL);
                g_autoptr(DIR) namespaces = host_open_directory(host, tasks);

                for (struct dirent *entry; namespaces && (entry = readdir(namespaces));) {
                        if (entry->d_name[0] == '.')
                                continue;
                        g_autoptr(json_object) bundle =
                                host_read_json(host, "%s/%s/%s/config.json", tasks, entry->d_name, id);
                        if (bundle && (!cgroup || bundle_has_cgroup(bundle, cgroup)))
                                return g_steal_pointer(&bundle);
                }
        }
        return NULL;
}

static bool read_containerd(const Host *host, const Placement *placement, ContainerFacts *facts) {
        g_autoptr(json_object) bundle = containerd_find_bundle(host, placement->id, NULL);
        if (!bundle)
                return false;

        json_object *notes = json_object_object_get(bundle, "annotations");
        const char *type = json_member_string(notes, "io.kubernetes.cri.container-type");
        if (!type) {
                facts->name = member_label(notes, "nerdctl/name");
                facts->compose_service = member_label(notes, "com.docker.compose.service");
                return true;
        }

        /* POD is what the other runtimes call the container that holds a pod's namespaces. */
        bool sandbox = g_str_equal(type, "sandbox");
        facts->name = sandbox ? g_strdup("POD") : member_label(notes, "io.kubernetes.cri.container-name");
        facts->image = member_label(notes, sandbox ? "io.kubernetes.cri.podsandbox.image-name" :
                                                     "io.kubernetes.cri.image-name");
        facts->image_id = image_id_label(facts->image);
        facts->pod = member_label(notes, "io.kubernetes.cri.sandbox-name");
        facts->k8s_namespace = member_label(notes, "io.kubernetes.cri.sandbox-namespace");
        return true;
}

/* The directories in which the storage library of Podman and CRI-O may keep its containers. */
static char **storage_directories(const Host *host) {
        g_autofree char *graph_root = NULL;

        if (host->owner != 0)
                graph_root = user_data_directory(host, "containers/storage");
        else {
                g_autofree char *raw = host_read(host, "/etc/containers/storage.conf");
                g_autofree char *settings = g_utf8_make_valid(raw ?: "", -1);
                graph_root = name_capture("(?m)^[ \\t]*graphroot[ \\t]*=[ \\t]*[\"']([^\"'\\n]+)", settings);
        }

        g_autoptr(GStrvBuilder) directories = g_strv_builder_new();
        const char *const roots[] = { graph_root ?: "/var/lib/containers/storage", "/run/containers/storage",
                                      NULL };
        STRV_FOREACH (root, roots)
                STRV_FOREACH (driver, storage_drivers) {
                        g_autofree char *directory = g_strdup_printf("%s/%s-containers", *root, *driver);
                        g_strv_builder_add(directories, directory);
                }
        return g_strv_builder_end(directories);
}

static json_object *storage_find_bundle(const Host *host, char **directories, const char *id) {
        STRV_FOREACH (directory, directories) {
                json_object *bundle = host_read_json(host, "%s/%s/userdata/config.json", *directory, id);
                if (bundle)
                        return bundle;
        }
        return NULL;
}

static bool
read_crio(const Host *host, char **directories, const Placement *placement, ContainerFacts *facts) {
        if (host->owner != 0)
                return false;

        g_autoptr(json_object) bundle = storage_find_bundle(host, directories, placement->id);
        json_object *notes = json_object_object_get(bundle, "annotations");
        if (g_strcmp0(json_member_string(notes, "io.container.manager"), "cri-o") != 0)
                return false;

        read_kubelet_labels(notes, facts);
        facts->image = member_label(notes, "io.kubernetes.cri-o.ImageName");
        facts->image_id = image_id_label(json_member_string(notes, "io.kubernetes.cri-o.ImageRef"));
        return true;
}

static bool read_podman_list(json_object *list, const char *id, ContainerFacts *facts) {
        for (size_t i = 0; is_array(list) && i < json_object_array_length(list); i++) {
                json_object *container = json_object_array_get_idx(list, i);
                if (g_strcmp0(json_member_string(container, "id"), id) != 0)
                        continue;

                json_object *names = json_object_object_get(container, "names");
                g_autoptr(json_object) metadata =
                        json_tokener_parse(json_member_string(container, "metadata") ?: "");
                if (is_array(names))
                        facts->name = label_new(json_object_get_string(json_object_array_get_idx(names, 0)));
                facts->image = member_label(metadata, "image-name");
                facts->image_id = image_id_label(json_member_string(container, "image"));
                return true;
        }
        return false;
}

static bool read_podman(const Host *host, char **directories, const char *id, ContainerFacts *facts) {
        /* The second lists those that were started with --rm. */
        static const char *const lists[] = { "containers.json", "volatile-containers.json", NULL };

        STRV_FOREACH (directory, directories)
                STRV_FOREACH (name, lists) {
                        g_autoptr(json_object) list = host_read_json(host, "%s/%s", *directory, *name);
                        if (read_podman_list(list, id, facts))
                                return true;
                }
        return false;
}

bool runtimes_read_facts(int root_fd, const Placement *placement, ContainerFacts *ret) {
        const Host host = { .root_fd = root_fd, .owner = placement->owner };
        g_auto(GStrv) directories = storage_directories(&host);

        return read_docker(&host, placement, ret) || read_containerd(&host, placement, ret) ||
               read_crio(&host, directories, placement, ret) ||
               read_podman(&host, directories, placement->id, ret);
}

bool runtimes_confirm_cgroup(int root_fd, const char *id, const char *cgroup) {
        const Host host = { .root_fd = root_fd };

        /* Docker's containers are containerd's too. */
        g_autoptr(json_object) bundle = containerd_find_bundle(&host, id, cgroup);
        if (bundle)
                return true;

        g_auto(GStrv) directories = storage_directories(&host);
        bundle = storage_find_bundle(&host, directories, id);
        return bundle_has_cgroup(bundle, cgroup);
}
