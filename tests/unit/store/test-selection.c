/* Times, selectors and parameters as callers write them, and the refusal of those that cost too much. */
#include "daemon/query/timestamp.h"
#include "tests/unit/store/fixture.h"

static void test_timestamps(void **state) {
        static const struct {
                const char *text;
                nsec_t time;
        } good[] = {
                { "now", EPOCH },
                { "-90s", AT(-90) },
                { "now-1h30m", AT(-5400) },
                { "now 5m", AT(300) },
                { "1798761601", AT(1) },
                { "1798761601.25", AT(1) + 250 * NSEC_PER_MSEC },
                { "1798761600500", EPOCH + 500 * NSEC_PER_MSEC },
                { "2027-01-01T00:00:02Z", AT(2) },
                { "2027-01-01t00:00:02.5z", AT(2) + 500 * NSEC_PER_MSEC },
                { "2027-01-01T03:12:00+02:00", AT(4320) },
                { "2027-01-01T03:12:00 02:00", AT(4320) },
                { "2026-12-31 19:00:00-05:00", EPOCH },
        };
        static const char *const bad[] = {
                "",
                "-",
                "now-",
                "now--1h",
                "nowish",
                "1h",
                "1.",
                "1.2.3",
                "yesterday",
                "2027-01-01T03:12:00",
                "2027-13-01T00:00:00Z",
                "9999-01-01T00:00:00Z",
                "99999999999999999999",
                "1798761600000000",
                "-9999999d",
        };
        nsec_t time;

        FOREACH_ARRAY (row, good, G_N_ELEMENTS(good))
                if (timestamp_parse(row->text, EPOCH, &time) < 0 || time != row->time)
                        fail_msg("%s", row->text);
        FOREACH_ARRAY (text, bad, G_N_ELEMENTS(bad))
                if (timestamp_parse(*text, EPOCH, &time) >= 0)
                        fail_msg("%s", *text);
}

static void test_selectors(void **state) {
        static const char *const good[][2] = {
                { "{}", "" },
                { " { a = \"1\" , b!='2', } ", "a 0 1|b 1 2|" },
                { "{a=~`\\d+`,b!~\"\\\\.\"}", "a 2 \\d+|b 3 \\.|" },
                { "{a=\"},\\\"\\n\\x41\\101\\u00e9\"}", "a 0 },\"\nAAé|" },
                { "cpu:time{\"a\"=\"\"}", "__name__ 0 cpu:time|a 0 |" },
        };
        static const char *const bad[] = {
                "",
                "{",
                "a=\"1\"",
                "{a}",
                "{a=1}",
                "{a=\"1}",
                "{a=\"1\" b=\"2\"}",
                "{,}",
                "{a=\"\\d\"}",
                "{a=\"\\",
                "{a=\"\\x00\"}",
                "{a=\"\\ud800\"}",
                "{a=\"\\777\"}",
                "{}x",
                "{1a=\"\"}",
                "{a==\"1\"}",
        };

        FOREACH_ARRAY (row, good, G_N_ELEMENTS(good)) {
                g_autoptr(GString) terms = g_string_new(NULL);
                g_autoptr(GArray) parsed = NULL;

                assert_int_equal(selector_parse((*row)[0], &parsed, NULL), 0);
                FOREACH_ARRAY (term, (MatchTerm *) parsed->data, parsed->len)
                        g_string_append_printf(terms, "%s %u %s|", term->name, term->op, term->value);
                assert_string_equal(terms->str, (*row)[1]);
        }
        FOREACH_ARRAY (text, bad, G_N_ELEMENTS(bad))
                if (selector_parse(*text, &(GArray *){ NULL }, NULL) != -EINVAL)
                        fail_msg("%s", *text);
}

static void test_errors_name_the_cause(void **state) {
        static const char *const cases[][2] = {
                { "colour=red", "\"colour\"" },
                { "by=pid,colour", "the labels are cgroup, " },
                { "namespace=a", "k8s_namespace" },
                { "match={namespace=\"a\"}", "cgroupns" },
                { "base_from=-1h", "\"base_from\"" },
                { "from=soon", "from must be" },
                { "from=now&until=-1s", "from must be before until" },
                { "from=-1h&from=-2h", "twice" },
                { "limit=0", "limit must be" },
                { "top=many", "top must be" },
                { "lines=maybe", "true or false" },
                { "pid=init", "whole number" },
                { "pidns=4026531836", "DEV:INODE" },
                { "cgroup=a", "starts with /" },
                { "comm=\xff", "UTF-8" },
                { "focus=(", "focus is not valid" },
                { "match={comm=~\"a)|(b\"}", "comm is not valid" },
                { "match={comm=~\"(*LIMIT_MATCH=999999999)a\"}", "comm is not valid" },
                { "match={comm=\"a\"", "at byte 10" },
        };
        Fixture *fixture = *state;
        Selection *selection, *base;

        fixture_open(fixture);
        FOREACH_ARRAY (row, cases, G_N_ELEMENTS(cases)) {
                assert_int_equal(fixture_parse(fixture, (*row)[0], &selection, NULL), -EINVAL);
                assert_contains(fixture->error.message, (*row)[1]);
        }
        assert_int_equal(fixture_parse(fixture, "", &selection, &base), -EINVAL);
}

static void test_ranges(void **state) {
        Fixture *fixture = *state;
        g_autoptr(Selection) selection = NULL, base = NULL;

        fixture_open(fixture);
        g_autoptr(Selection) ending = fixture_select(fixture, "until=-1h");
        assert_int_equal(ending->from, AT(-3660));

        assert_ok(fixture,
                  fixture_parse(fixture, "from=-5m&base_from=-1h&pid=1&base_match={}", &selection, &base));
        assert_int_equal(base->until, AT(-3300));
}

static void test_costly_regex_is_refused(void **state) {
        Fixture *fixture = *state;
        const char *name = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!";

        fixture_open(fixture);
        fixture_add(fixture, (Samples){ .stack = name, .task.exe = name });
        FOREACH_ARRAY (text, ((const char *[]){ "focus=(a+)+$", "match={exe=~\"(a|aa)+\"}" }), 2) {
                g_autoptr(Selection) selection = fixture_select(fixture, *text);

                assert_int_equal(query_groups(fixture->store, selection, NULL, &fixture->error), -EINVAL);
                assert_contains(fixture->error.message, "takes too long");
        }
}

/* Too many lines to keep while scanning: the busiest are right all the same, and all of them are refused. */
static void test_memory_budget(void **state) {
        Fixture *fixture = *state;

        fixture_open(fixture);
        for (uint32_t pid = 1; pid <= 4000; pid++)
                fixture_add(fixture, (Samples){ pid == 3999 ? 5 : 1, AT(7), .task.pid = pid });

        g_autoptr(Series) series = fixture_series(fixture, "from=now&until=now+10000&by=pid&limit=1", 1);
        assert_string_equal(label_set_get(&series->lines[0].labels, "pid"), "3999");
        assert_int_equal(series->lines[0].samples[7], 5);
        assert_int_equal(series->other.samples[7], 3999);
        assert_int_equal(series->other.amount.samples, 3999);

        g_autoptr(Selection) all = fixture_select(fixture, "from=now&until=now+10000&by=pid&limit=4000");
        assert_int_equal(query_series(fixture->store, all, NSEC_PER_SEC, NULL, &fixture->error), -E2BIG);
        assert_contains(fixture->error.message, "256 MiB");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_timestamps),          cmocka_unit_test(test_selectors),
                FIXTURE_TEST(test_errors_name_the_cause),   FIXTURE_TEST(test_ranges),
                FIXTURE_TEST(test_costly_regex_is_refused), FIXTURE_TEST(test_memory_budget),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
