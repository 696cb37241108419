#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

void error_format(Error *error, int errnum, const char *format, ...) {
        Error formatted; /* Apart from *error, so that a message can quote the one it replaces. */
        va_list arguments;

        if (!error)
                return;

        errno = abs(errnum);
        va_start(arguments, format);
        vsnprintf(formatted.message, sizeof(formatted.message), format, arguments);
        va_end(arguments);
        *error = formatted;
}
