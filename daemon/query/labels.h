/* The labels that samples are selected and grouped by. */
#pragma once

#include "daemon/sample/sample.h"

typedef struct Label {
        const char *name;
        const char *value;
        Identity id; /* Of a cgroup or a namespace. The inode is 0 for other labels. */
} Label;

/* What tells a group from the others, and all that follows from it. A label that is not known is left out.
 * A namespace's value is DEV:INODE. */
typedef struct LabelSet {
        Label *items;
        size_t n_items;
        nsec_t started; /* Of the process, else of the namespace, that the set is about. Otherwise 0. */
        Identity pathless_cgroup; /* Of a cgroup whose path is not known, which has no label to carry it. */
} LabelSet;

/* NULL if the label is absent. */
const char *label_set_get(const LabelSet *set, const char *name);
