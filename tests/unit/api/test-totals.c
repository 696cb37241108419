/* The running totals behind /metrics, on a clock of the test's own. */
#include <stdlib.h>

#include "daemon/api/metrics/totals.h"
#include "tests/unit/api/scene.h"
#include "tests/unit/test.h"

#define WEB_CPU "perfd_cpu_seconds_total\\{[^}]*container=\"web\"[^}]*\\}"

typedef struct Fixture {
        Store *store;
        Totals *totals;
        nsec_t start;
} Fixture;

static int fixture_setup(void **state) {
        g_autoptr(Config) config = config_new();
        Fixture *fixture = *state = g_new0(Fixture, 1);

        config->history = false;
        assert_int_equal(store_open(config, &fixture->store, NULL), 0);
        fixture->start = (clock_now(CLOCK_REALTIME) / NSEC_PER_MINUTE - 1) * NSEC_PER_MINUTE;
        fixture->totals = totals_new(fixture->store, fixture->start);
        return 0;
}

static int fixture_teardown(void **state) {
        Fixture *fixture = *state;

        totals_free(fixture->totals);
        store_free(fixture->store);
        g_free(fixture);
        return 0;
}

/* The sum of the series that match, in hundredths, at so many seconds into the scene. */
static long scrape(Fixture *fixture, int second, const char *series, size_t *ret_n) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autofree char *pattern = g_strdup_printf("^%s (\\S+)$", series);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        double sum = 0;
        size_t n = 0;

        assert_int_equal(totals_update(fixture->totals, fixture->start + second * NSEC_PER_SEC, NULL), 0);
        totals_write(fixture->totals, text);

        for (g_regex_match(regex, text->str, 0, &match); g_match_info_matches(match);
             g_match_info_next(match, NULL)) {
                g_autofree char *value = g_match_info_fetch(match, 1);

                sum += strtod(value, NULL);
                n++;
        }
        if (ret_n)
                *ret_n = n;
        return (long) (sum * 100 + 0.5);
}

static void play(Fixture *fixture, int from, int until) {
        for (int second = from; second < until; second++)
                scene_play_second(fixture->store, fixture->start, fixture->start + second * NSEC_PER_SEC);
}

static void test_totals_are_exact_whenever_scraped(void **state) {
        GRand *random = g_rand_new_with_seed(1);

        for (int second = 0, next; (next = second + g_rand_int_range(random, 0, 8)) <= 60; second = next) {
                play(*state, second, next);
                assert_int_equal(scrape(*state, next, WEB_CPU, NULL), 30 * next);
        }
        g_rand_free(random);
}

static void test_late_samples_count(void **state) {
        play(*state, 0, 9);
        play(*state, 10, 19);
        assert_int_equal(scrape(*state, 19, WEB_CPU, NULL), 30 * 18);
        play(*state, 9, 10);
        assert_int_equal(scrape(*state, 40, WEB_CPU, NULL), 30 * 19);
}

static void test_totals_stand_when_the_clock_goes_back(void **state) {
        play(*state, 0, 20);
        assert_int_equal(scrape(*state, 20, WEB_CPU, NULL), 600);
        assert_int_equal(scrape(*state, 5, WEB_CPU, NULL), 600);
}

static void test_only_dead_cgroups_expire(void **state) {
        Fixture *fixture = *state;
        const char *all = "perfd_cpu_seconds_total.*", *root = "perfd_cpu_seconds_total\\{cgroup=\"/\"\\}";
        size_t n;

        scene_add_crowd(fixture->store, fixture->start, 3);
        play(fixture, 0, 1);
        scrape(fixture, 30, all, &n);
        assert_int_equal(n, 6);
        scrape(fixture, 60, all, &n);
        assert_int_equal(n, 6);

        scrape(fixture, 31 + TOTALS_EXPIRY / NSEC_PER_SEC, "perfd_\\w+\\{(?!cpu=).*", &n);
        assert_int_equal(n, 2);
        assert_int_equal(scrape(fixture, 600, root, NULL), 1);
}

static void test_series_are_bounded_and_still_add_up(void **state) {
        Fixture *fixture = *state;
        size_t n;

        scene_add_crowd(fixture->store, fixture->start, TOTALS_CGROUPS_MAX + 100);
        play(fixture, 0, 1);
        assert_int_equal(scrape(fixture, 30, "perfd_cpu_seconds_total.*", &n),
                         TOTALS_CGROUPS_MAX + 100 + 41);
        assert_int_equal(n, TOTALS_CGROUPS_MAX + 1);
        assert_int_equal(scrape(fixture, 31, WEB_CPU, NULL), 30);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                TEST(test_totals_are_exact_whenever_scraped),     TEST(test_late_samples_count),
                TEST(test_totals_stand_when_the_clock_goes_back), TEST(test_only_dead_cgroups_expire),
                TEST(test_series_are_bounded_and_still_add_up),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
