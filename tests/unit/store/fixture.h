/* A store in a directory of its own, and queries written as URLs write them. */
#pragma once

#include "daemon/query/query.h"
#include "tests/generator/generator.h"
#include "tests/unit/test.h"

/* On the hour. */
#define EPOCH (INT64_C(1798761600) * NSEC_PER_SEC)
#define AT(seconds) (EPOCH + (nsec_t) (seconds) * NSEC_PER_SEC)

typedef struct Fixture {
        char *directory;
        Config *config; /* may be changed until the store is opened */
        Store *store;
        nsec_t now; /* what relative times start from; EPOCH at first */
        Error error;
} Fixture;

/* For cmocka. They leave the store unopened. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(function) cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

/* Closes it first if it is open. */
void fixture_open(Fixture *fixture);
void fixture_close(Fixture *fixture);
char *fixture_path(const Fixture *fixture, const char *name);

/* NAME=VALUE&…, with no escapes. The range is all time unless it says otherwise. "now+90" is a handy time.
 */
int fixture_parse(Fixture *fixture, const char *text, Selection **ret, Selection **ret_base);

/* These fail the test if the query fails. */
Selection *fixture_select(Fixture *fixture, const char *text);
Groups *fixture_groups(Fixture *fixture, const char *text);
Series *fixture_series(Fixture *fixture, const char *text, unsigned step);
Extent fixture_extent(Fixture *fixture, const char *text); /* without its strings */
/* Lines of "outer;inner SAMPLES", sorted. */
char *fixture_folded(Fixture *fixture, const char *text, size_t max_nodes);

#define assert_ok(fixture, call)                                                                            \
        do {                                                                                                \
                if ((call) < 0)                                                                             \
                        fail_msg("%s", (fixture)->error.message);                                           \
        } while (0)

#define assert_contains(text, part)                                                                         \
        do {                                                                                                \
                if (!(text) || !strstr(text, part))                                                         \
                        fail_msg("\"%s\" lacks \"%s\"", (text) ?: "", part);                                \
        } while (0)

#define SAMPLE_PERIOD (10 * NSEC_PER_MSEC)

/* Samples by hand. Any member may be left out. */
typedef struct Samples {
        unsigned n; /* 1 */
        nsec_t time;
        const char *stack; /* outer;inner. A name may end in :LINE, and ~ before it makes it plumbing. */
        const char *file;
        TaskLabels task;
        CgroupLabels cgroup;
        unsigned event;
        bool truncated;
} Samples;

void fixture_add(Fixture *fixture, Samples samples);

/* Lets the store's clock run from one time to another, with nothing sampled in between but a moment at each
 * end, so that all that is due is sealed, rolled up and expired. */
void fixture_skip_to(Fixture *fixture, nsec_t time);

/* The value of a figure on the status board, and why a feature is off (for g_free()). */
int64_t status_figure(const char *section, const char *name);
char *status_reason(const char *feature);
