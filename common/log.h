/* One line a message on stderr, with a priority prefix when stderr is the journal. */
#pragma once

#include <syslog.h>

#include "common/error.h"

/* Control characters are escaped, so names from profiled processes are safe to log. %m stands for errnum.
 * Debug messages need PERFD_DEBUG=1 in the environment. */
void log_full(int priority, int errnum, const char *format, ...) _printf_(3, 4);

#define log_debug(...) log_full(LOG_DEBUG, 0, __VA_ARGS__)
#define log_info(...) log_full(LOG_INFO, 0, __VA_ARGS__)
#define log_warning(...) log_full(LOG_WARNING, 0, __VA_ARGS__)
#define log_error(...) log_full(LOG_ERR, 0, __VA_ARGS__)

/* These evaluate to -abs(errnum), for `return log_error_errno(…)`. */
#define log_full_errno(priority, errnum, ...)                                                               \
        ({                                                                                                  \
                int errnum_ = (errnum);                                                                     \
                log_full((priority), errnum_, __VA_ARGS__);                                                 \
                errno_to_negative(errnum_);                                                                 \
        })
#define log_debug_errno(errnum, ...) log_full_errno(LOG_DEBUG, errnum, __VA_ARGS__)
#define log_warning_errno(errnum, ...) log_full_errno(LOG_WARNING, errnum, __VA_ARGS__)
#define log_error_errno(errnum, ...) log_full_errno(LOG_ERR, errnum, __VA_ARGS__)
