/* A failure is a negative errno. Where a person must read about it, an Error carries the words. */
#pragma once

#include "common/macro.h"

typedef struct Error {
        char message[1024];
} Error;

void error_format(Error *error, int errnum, const char *format, ...) _printf_(3, 4);

/* Evaluates to -abs(errnum), for `return error_set(…)`. %m stands for errnum. error may be NULL. */
#define error_set(error, errnum, ...)                                                                       \
        ({                                                                                                  \
                int errnum_ = (errnum);                                                                     \
                error_format((error), errnum_, __VA_ARGS__);                                                \
                errno_to_negative(errnum_);                                                                 \
        })

static inline int errno_to_negative(int errnum) {
        if (errnum == 0)
                return -EIO;
        return errnum < 0 ? errnum : -errnum;
}
