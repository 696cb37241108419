#include <string.h>

#include "daemon/perf/object.h"
#include "tests/unit/test.h"

static void test_kernels_that_bpf_can_deadlock_are_refused(void **state) {
        static const struct {
                struct utsname kernel;
                const char *refused_as;
        } rows[] = {
                { { .release = "5.15.0-91-generic" } },
                { { .release = "5.18.19" } },
                { { .release = "5.19.0-50-generic" }, "Linux 5.19.0." },
                { { .release = "6.1.4" }, "Linux 6.1.4." },
                { { .release = "6.1.35" }, "Linux 6.1.35." },
                { { .release = "6.1.36" } },
                { { .release = "6.1.112-122.189.amzn2023.x86_64" } },
                { { .release = "6.1.0-9-amd64", .version = "#1 SMP Debian 6.1.27-1 (2023-05-08)" },
                  "Linux 6.1.27." },
                { { .release = "6.1.0-10-amd64", .version = "#1 SMP Debian 6.1.38-2 (2023-07-27)" } },
                { { .release = "6.2.0-39-generic" }, "Linux 6.2.0." },
                { { .release = "6.4.0" } },
                { { .release = "6.12.9" } },
                { { .release = "7.0.0" } },
        };

        FOREACH_ARRAY (row, rows, G_N_ELEMENTS(rows)) {
                Error error;

                assert_int_equal(object_check_kernel(&row->kernel, &error),
                                 row->refused_as ? -EOPNOTSUPP : 0);
                assert_true(!row->refused_as || strstr(error.message, row->refused_as));
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_kernels_that_bpf_can_deadlock_are_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
