#include <stdckdint.h>

#include "common/parse.h"
#include "daemon/query/timestamp.h"

/* As seconds this is the year 5138, and as milliseconds 1973. */
#define MILLISECONDS_MIN UINT64_C(100000000000)

static int parse_offset(const char *text, nsec_t now, nsec_t *ret) {
        nsec_t offset;

        if (!g_ascii_isdigit(text[1]))
                return -EINVAL;

        int r = parse_duration(text + 1, &offset);
        if (r < 0)
                return r;
        return ckd_add(ret, now, text[0] == '-' ? -offset : offset) ? -ERANGE : 0;
}

static int parse_unix(const char *text, nsec_t *ret) {
        g_autofree char *whole = g_strndup(text, strcspn(text, "."));
        const char *fraction = text + strlen(whole);
        uint64_t number;

        int r = parse_unsigned(whole, 0, INT64_MAX, &number);
        if (r < 0)
                return r;
        if (*fraction && (!fraction[1] || strchr(fraction + 1, '.')))
                return -EINVAL;

        nsec_t unit = number < MILLISECONDS_MIN ? NSEC_PER_SEC : NSEC_PER_MSEC;
        if (number >= (uint64_t) (INT64_MAX / unit))
                return -ERANGE;

        *ret = (nsec_t) number * unit + (nsec_t) (g_ascii_strtod(fraction, NULL) * (double) unit + 0.5);
        return 0;
}

static int parse_date(const char *text, nsec_t *ret) {
        g_autofree char *upper = g_ascii_strup(text, -1);

        /* A + that was not escaped in a URL arrives as a space. */
        if (strlen(upper) > strlen("2027-01-02T"))
                g_strdelimit(upper + strlen("2027-01-02T"), " ", '+');

        g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(upper, NULL);
        if (!date)
                return -EINVAL;
        if (ABS(g_date_time_to_unix(date)) >= INT64_MAX / NSEC_PER_SEC)
                return -ERANGE;

        *ret = g_date_time_to_unix(date) * NSEC_PER_SEC + g_date_time_get_microsecond(date) * NSEC_PER_USEC;
        return 0;
}

int timestamp_parse(const char *text, nsec_t now, nsec_t *ret) {
        if (g_str_equal(text, "now")) {
                *ret = now;
                return 0;
        }
        if (g_str_has_prefix(text, "now-") || g_str_has_prefix(text, "now+") ||
            g_str_has_prefix(text, "now "))
                return parse_offset(text + strlen("now"), now, ret);
        if (text[0] == '-')
                return parse_offset(text, now, ret);
        if (text[strspn(text, "0123456789.")] == '\0')
                return parse_unix(text, ret);
        return parse_date(text, ret);
}
