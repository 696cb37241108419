#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/text.h"

static bool stderr_is_journal;
static bool show_debug;

/* Decided before any thread or syscall filter exists. */
__attribute__((constructor)) static void log_setup(void) {
        char identity[64];
        struct stat st;

        show_debug = g_strcmp0(getenv("PERFD_DEBUG"), "1") == 0;

        if (fstat(STDERR_FILENO, &st) < 0)
                return;
        snprintf(identity, sizeof(identity), "%" PRIu64 ":%" PRIu64, (uint64_t) st.st_dev,
                 (uint64_t) st.st_ino);
        stderr_is_journal = g_strcmp0(getenv("JOURNAL_STREAM"), identity) == 0;
}

void log_full(int priority, int errnum, const char *format, ...) {
        char message[2048];
        va_list arguments;

        if (priority == LOG_DEBUG && !show_debug)
                return;

        errno = abs(errnum);
        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        g_autofree char *printable = text_printable(message);
        if (stderr_is_journal)
                fprintf(stderr, "<%d>%s\n", priority, printable);
        else
                fprintf(stderr, "%s: %s\n", program_invocation_short_name, printable);
}
