/* Values as people write them in the config file, on the command line and in URLs. Each parser takes the
 * whole string, and returns -EINVAL, or -ERANGE for a number that does not fit. */
#pragma once

#include "common/clock.h"
#include "common/macro.h"

int parse_boolean(const char *text, bool *ret);
int parse_unsigned(const char *text, uint64_t min, uint64_t max, uint64_t *ret);

/* "512M", "1.5 GiB": K, M, G and T are powers of 1024. No unit means bytes. */
int parse_size(const char *text, uint64_t *ret);

/* "90s", "1h30m", "7 days". No unit means seconds. */
int parse_duration(const char *text, nsec_t *ret);

/* Splits at commas and white space, and drops empty words. */
char **parse_list(const char *text);
