#include "common/parse.h"
#include "common/text.h"
#include "tests/unit/test.h"

static void test_duration(void **state) {
        static const struct {
                const char *text;
                nsec_t value;
        } good[] = {
                { "90", 90 * NSEC_PER_SEC },       { "1.5s", 1500 * NSEC_PER_MSEC },
                { "1h30m", 90 * NSEC_PER_MINUTE }, { "7 Days", 7 * NSEC_PER_DAY },
                { "250ms", 250 * NSEC_PER_MSEC },
        };
        static const char *const bad[] = { "",   "s",   "-1s", "1 2",  "1.2.3s", "1e3",
                                           "1y", "inf", "3M",  "1M2d", NULL };
        nsec_t value;

        FOREACH_ARRAY (row, good, G_N_ELEMENTS(good)) {
                assert_int_equal(parse_duration(row->text, &value), 0);
                assert_int_equal(value, row->value);
        }
        STRV_FOREACH (text, bad)
                assert_int_equal(parse_duration(*text, &value), -EINVAL);
        assert_int_equal(parse_duration("99999999w", &value), -ERANGE);
}

static void test_size(void **state) {
        uint64_t value;

        assert_int_equal(parse_size("1.5 GiB", &value), 0);
        assert_int_equal(value, 1536 * MIB);
        assert_int_equal(parse_size("512m", &value), 0);
        assert_int_equal(value, 512 * MIB);
        assert_int_equal(parse_size("1,5G", &value), -EINVAL);
}

static void test_printable(void **state) {
        g_autofree char *text = text_printable("a\033[2J\n\xff\xc2\x9b\xe2\x80\xa8é");

        assert_string_equal(text, "a\\x1b[2J\\x0a\xef\xbf\xbd\\x9b\\u2028é");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_duration),
                cmocka_unit_test(test_size),
                cmocka_unit_test(test_printable),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
