#include <inttypes.h>

#include "daemon/query/subject.h"

/* The labels from first to last. */
#define LABEL_RANGE(first, last) (LABEL_BIT((last) + 1) - LABEL_BIT(first))

static const char *const names[LABEL_OF_HOST] = {
        [LABEL_CPU] = "cpu",
        [LABEL_THREAD] = "thread",
        [LABEL_PID] = "pid",
        [LABEL_NSPID] = "nspid",
        [LABEL_COMM] = "comm",
        [LABEL_EXE] = "exe",
        [LABEL_UID] = "uid",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_NET] = "netns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_UTS] = "utsns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_IPC] = "ipcns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_PID] = "pidns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_USER] = "userns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_MNT] = "mntns",
        [LABEL_FIRST_NAMESPACE + NAMESPACE_CGROUP] = "cgroupns",
        [LABEL_CGROUP] = "cgroup",
        [LABEL_UNIT] = "unit",
        [LABEL_CONTAINER] = "container",
        [LABEL_CONTAINER_ID] = "container_id",
        [LABEL_IMAGE] = "image",
        [LABEL_IMAGE_ID] = "image_id",
        [LABEL_POD] = "pod",
        [LABEL_K8S_NAMESPACE] = "k8s_namespace",
        [LABEL_WORKLOAD] = "workload",
        [LABEL_SERVICE_NAME] = "service_name",
};

const char *label_set_get(const LabelSet *set, const char *name) {
        FOREACH_ARRAY (label, set->items, set->n_items)
                if (g_str_equal(label->name, name))
                        return label->value;
        return NULL;
}

const char *label_name(LabelId id) {
        return names[id];
}

LabelId label_from_name(const char *name) {
        LabelId id = 0;

        while (id < LABEL_OF_HOST && !g_str_equal(names[id], name))
                id++;
        return id;
}

static const char *host_label(char **host_labels, const char *name) {
        size_t length = strlen(name);

        STRV_FOREACH (pair, host_labels)
                if (strcspn(*pair, "=") == length && g_str_has_prefix(*pair, name))
                        return *pair + length + 1;
        return NULL;
}

static int name_compare(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

char **label_names(char **host_labels) {
        GPtrArray *all = g_ptr_array_new();

        FOREACH_ARRAY (name, names, G_N_ELEMENTS(names))
                g_ptr_array_add(all, g_strdup(*name));
        STRV_FOREACH (pair, host_labels) {
                g_autofree char *name = g_strndup(*pair, strcspn(*pair, "="));

                if (!g_ptr_array_find_with_equal_func(all, name, g_str_equal, NULL))
                        g_ptr_array_add(all, g_steal_pointer(&name));
        }
        g_ptr_array_sort(all, name_compare);
        g_ptr_array_add(all, NULL);
        return (char **) g_ptr_array_free(all, false);
}

int label_find(char **host_labels, const char *name, LabelId *ret, Error *error) {
        LabelId id = label_from_name(name);

        if (id != LABEL_OF_HOST || host_label(host_labels, name)) {
                *ret = id;
                return 0;
        }

        if (g_str_equal(name, "namespace"))
                return error_set(
                        error, EINVAL,
                        "\"namespace\" is not a label; choose k8s_namespace for Kubernetes, or one of "
                        "cgroupns, pidns, mntns, netns, userns, utsns and ipcns for the kernel's");

        g_auto(GStrv) known = label_names(host_labels);
        g_autofree char *list = g_strjoinv(", ", known);
        g_autofree char *shown = g_utf8_make_valid(name, strnlen(name, 100));
        return error_set(error, EINVAL, "unknown label \"%s\"; the labels are %s", shown, list);
}

Detail labels_need(LabelMask labels) {
        return (labels & LABEL_BIT(LABEL_CPU) ? DETAIL_CPU : 0) |
               (labels & LABEL_BIT(LABEL_THREAD) ? DETAIL_THREAD : 0) |
               (labels & LABEL_RANGE(LABEL_PID, LABEL_NSPID) ? DETAIL_PROCESS : 0) |
               (labels & LABEL_RANGE(LABEL_COMM, LABEL_UID) ? DETAIL_PROGRAM : 0) |
               (labels & LABEL_RANGE(LABEL_FIRST_NAMESPACE, LABEL_CGROUP - 1) ? DETAIL_NAMESPACES : 0);
}

LabelMask label_implies(LabelId id) {
        switch (id) {
        case LABEL_PID:
                return LABEL_RANGE(LABEL_NSPID, LABEL_SERVICE_NAME);
        case LABEL_CGROUP:
                return LABEL_RANGE(LABEL_UNIT, LABEL_SERVICE_NAME);
        case LABEL_CONTAINER:
        case LABEL_CONTAINER_ID:
                return LABEL_RANGE(LABEL_CONTAINER, LABEL_SERVICE_NAME);
        case LABEL_POD:
                return LABEL_RANGE(LABEL_K8S_NAMESPACE, LABEL_WORKLOAD);
        default:
                return 0;
        }
}

static const char *format_number(LabelValue *value, uint32_t number) {
        if (number == ID_UNKNOWN)
                return NULL;

        snprintf(value->buffer, sizeof(value->buffer), "%" PRIu32, number);
        return value->buffer;
}

static const char *format_identity(LabelValue *value, Identity id) {
        if (id.inode == 0)
                return NULL;

        value->id = id;
        snprintf(value->buffer, sizeof(value->buffer), "%" PRIu64 ":%" PRIu64, id.dev, id.inode);
        return value->buffer;
}

static const char *label_text(const Subject *subject, LabelId id, const char *name, LabelValue *value) {
        const CgroupLabels *cgroup = subject->cgroup;
        const TaskLabels *task = &subject->task;

        switch (id) {
        case LABEL_CPU:
                return format_number(value, subject->cpu);
        case LABEL_THREAD:
                return task->thread;
        case LABEL_PID:
                return format_number(value, task->pid);
        case LABEL_NSPID:
                return format_number(value, task->nspid);
        case LABEL_COMM:
                return task->comm;
        case LABEL_EXE:
                return task->exe;
        case LABEL_UID:
                return format_number(value, task->uid);
        case LABEL_CGROUP:
                value->id = cgroup->id;
                return cgroup->path;
        case LABEL_UNIT:
                return cgroup->unit;
        case LABEL_CONTAINER:
                return cgroup->container;
        case LABEL_CONTAINER_ID:
                return cgroup->container_id;
        case LABEL_IMAGE:
                return cgroup->image;
        case LABEL_IMAGE_ID:
                return cgroup->image_id;
        case LABEL_POD:
                return cgroup->pod;
        case LABEL_K8S_NAMESPACE:
                return cgroup->k8s_namespace;
        case LABEL_WORKLOAD:
                return cgroup->workload;
        case LABEL_SERVICE_NAME:
                return cgroup->service_name ?: task->comm;
        case LABEL_OF_HOST:
                return host_label(subject->host_labels, name);
        default:
                return format_identity(value, task->namespaces[id - LABEL_FIRST_NAMESPACE]);
        }
}

bool subject_label(const Subject *subject, LabelId id, const char *name, LabelValue *ret) {
        bool from_comm = id == LABEL_SERVICE_NAME && !subject->cgroup->service_name;

        ret->text = NULL;
        ret->id = (Identity){};
        if (subject->missing & labels_need(LABEL_BIT(from_comm ? LABEL_COMM : id)))
                return false;

        const char *text = label_text(subject, id, name, ret);
        ret->text = text && *text ? text : NULL;
        return true;
}
