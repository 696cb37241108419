/* The conditions of a selection. */
#pragma once

#include "daemon/query/selection.h"
#include "daemon/query/subject.h"

typedef struct Condition {
        LabelId label;
        char *name;
        enum {
                TEST_EQUAL,
                TEST_REGEX,
                TEST_BELOW, /* a cgroup, or one under it */
                TEST_IDENTITY,
        } test;
        bool negated;
        char *value;
        GRegex *regex;
        Identity id;
} Condition;

struct Filter {
        char **host_labels;
        VECTOR(Condition) conditions;
        LabelMask labels; /* those that the conditions read */
        GRegex *focus;
};

/* Takes the labels. */
Filter *filter_new(char **host_labels);
void filter_free(Filter *filter);

int filter_add_term(Filter *filter, const MatchTerm *term, Error *error);
/* For a label given as a parameter, which is not quite the same as = in a selector. */
int filter_add_parameter(Filter *filter, const Parameter *parameter, Error *error);
int filter_set_focus(Filter *filter, const char *pattern, Error *error);

typedef enum Truth {
        TRUTH_NO,
        TRUTH_UNKNOWN, /* it depends on a label that was given up */
        TRUTH_YES,
} Truth;

/* These return a Truth, or -EINVAL for a regex that is too costly. */
int filter_test(const Filter *filter, const Subject *subject, Error *error);
int filter_test_focus(const Filter *filter, const char *function, Error *error);
