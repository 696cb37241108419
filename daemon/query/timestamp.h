/* Points in time as callers write them. */
#pragma once

#include "common/clock.h"

/* "now", "-90s", "now-1h", RFC 3339, or Unix seconds or milliseconds. Returns -EINVAL or -ERANGE. */
int timestamp_parse(const char *text, nsec_t now, nsec_t *ret);
