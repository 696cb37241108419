/* A subject is whatever a sample belongs to, as far as that is known. This reads labels from it. */
#pragma once

#include "common/error.h"
#include "daemon/query/labels.h"
#include "daemon/store/model.h"

typedef struct Subject {
        const CgroupLabels *cgroup;
        TaskLabels task;
        uint32_t cpu;
        Detail missing;
        char **host_labels; /* name=value */
} Subject;

typedef enum LabelId {
        LABEL_CPU,
        LABEL_THREAD,

        LABEL_PID,
        LABEL_NSPID,
        LABEL_COMM,
        LABEL_EXE,
        LABEL_UID,
        LABEL_FIRST_NAMESPACE, /* one for each NamespaceKind */

        LABEL_CGROUP = LABEL_FIRST_NAMESPACE + NAMESPACE_KIND_COUNT,
        LABEL_UNIT,
        LABEL_CONTAINER,
        LABEL_CONTAINER_ID,
        LABEL_IMAGE,
        LABEL_IMAGE_ID,
        LABEL_POD,
        LABEL_K8S_NAMESPACE,
        LABEL_WORKLOAD,
        LABEL_SERVICE_NAME,

        LABEL_OF_HOST, /* host, and the configured ones */
} LabelId;

typedef uint32_t LabelMask;
#define LABEL_BIT(id) (1u << (id))

static inline bool label_is_namespace(LabelId id) {
        return id >= LABEL_FIRST_NAMESPACE && id < LABEL_CGROUP;
}

/* Not for LABEL_OF_HOST. */
const char *label_name(LabelId id);
/* The built-in label of that name, else LABEL_OF_HOST. */
LabelId label_from_name(const char *name);
/* The same, but an unknown name is an error that lists the known ones. */
int label_find(char **host_labels, const char *name, LabelId *ret, Error *error);
/* Sorted, for g_strfreev(). */
char **label_names(char **host_labels);

/* What must have been kept to know these labels. service_name is always known, so it asks for nothing. */
Detail labels_need(LabelMask labels);
/* Those that follow from one. */
LabelMask label_implies(LabelId id);

typedef struct LabelValue {
        const char *text; /* NULL if absent; may point into buffer */
        Identity id;
        char buffer[44];
} LabelValue;

/* False if the label was given up, so that it is neither there nor absent. name is for LABEL_OF_HOST. */
bool subject_label(const Subject *subject, LabelId id, const char *name, LabelValue *ret);
