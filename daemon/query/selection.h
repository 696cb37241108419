/* Which samples a query is about, and how they are grouped. */
#pragma once

#include "daemon/query/labels.h"
#include "daemon/store/store.h"

typedef struct Parameter {
        const char *name;
        const char *value;
} Parameter;

typedef struct Filter Filter;

/* The plain fields may be changed between selection_parse() and a query. */
typedef struct Selection {
        nsec_t from, until;
        char *event;
        char **by;     /* NULL unless asked for; then each query has a default */
        size_t limit;  /* most groups */
        size_t top;    /* most functions and processes in a group */
        bool lines;    /* lines=true: keeps a function's lines apart */
        bool plumbing; /* plumbing=true: shows interpreters' own frames */
        bool binaries; /* keeps apart frames that differ in file, build id or inlining, as pprof wants */

        /* For callers without privilege. Stacks are never read: groups have no functions, and profiles,
         * diffs and focus fail with -EACCES. */
        bool totals_only;

        Filter *filter; /* label filters, match and focus */
} Selection;

/* Takes from, until, event, match, by, limit, top, focus, lines, plumbing and every label. Anything else is
 * -EINVAL, so an endpoint takes out its own parameters first. The store says which labels are configured. */
int selection_parse(Store *store,
                    const Parameter *parameters,
                    size_t n_parameters,
                    nsec_t now,
                    Selection **ret,
                    Error *error);

/* The two sides of a diff. Also takes base_from, base_until and base_match, and wants at least one. */
int selection_parse_pair(Store *store,
                         const Parameter *parameters,
                         size_t n_parameters,
                         nsec_t now,
                         Selection **ret,
                         Selection **ret_base,
                         Error *error);

void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)

/* Adds labels, written with commas, to `by`. Queries refuse the ones they do not know. */
void selection_group_by(Selection *selection, const char *labels);

/* One term of a Prometheus selector. */
typedef enum MatchOperator {
        MATCH_EQUAL,
        MATCH_NOT_EQUAL,
        MATCH_REGEX,
        MATCH_NOT_REGEX,
} MatchOperator;

typedef struct MatchTerm {
        char *name;
        MatchOperator op;
        char *value;
} MatchTerm;

/* Of MatchTerm. Checks the syntax alone, for callers that have pseudo-labels to take out. A name before the
 * braces becomes a term on __name__. */
int selector_parse(const char *text, GArray **ret, Error *error);
int selection_add_term(Selection *selection, const MatchTerm *term, Error *error);

/* Refuses the NAME=VALUE pairs of [labels] that a selection could not name. */
int selection_check_host_labels(char *const *pairs, Error *error);
