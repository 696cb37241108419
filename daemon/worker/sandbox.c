#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/privileges.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/sandbox.h"

#define BACKGROUND_NICE 10
#define HEAP_MAX (512 * MIB)
#define SCRATCH_FILE_MAX GIB

/* Sanitizers reserve terabytes of address space, and have a limit of their own. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak)); /* NOLINT */

static int limit(int resource, rlim_t value) {
        return negative_errno(setrlimit(resource, &(struct rlimit){ value, value }));
}

static int limit_resources(void) {
        return limit(RLIMIT_CORE, 0)                         ?:
                       limit(RLIMIT_FSIZE, SCRATCH_FILE_MAX) ?:
                       (__sanitizer_set_report_path ? 0 : limit(RLIMIT_DATA, HEAP_MAX));
}

static int add_rules(scmp_filter_ctx filter) {
        static const int allowed[] = {
                SCMP_SYS(brk),
                SCMP_SYS(clock_gettime),
                SCMP_SYS(close),
                SCMP_SYS(exit_group),
                SCMP_SYS(fallocate),
                SCMP_SYS(fstat),
                SCMP_SYS(futex),
                SCMP_SYS(getpid),
                SCMP_SYS(gettid),
                SCMP_SYS(lseek),
                SCMP_SYS(madvise),
                SCMP_SYS(mremap),
                SCMP_SYS(munmap),
                SCMP_SYS(pread64),
                SCMP_SYS(recvmsg),
                SCMP_SYS(restart_syscall),
                SCMP_SYS(rt_sigprocmask),
                SCMP_SYS(rt_sigreturn),
        };
        int r = 0;

        FOREACH_ARRAY (call, allowed, G_N_ELEMENTS(allowed))
                r = r ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, *call, 0);

        /* glibc's fstat() is newfstatat() with AT_EMPTY_PATH. */
        return r ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1, SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_DUPFD_CLOEXEC)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 1, SCMP_A0(SCMP_CMP_EQ, WORKER_SOCKET_FD)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1, SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO)) ?:
                       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
                                        SCMP_A0(SCMP_CMP_EQ, getpid()));
}

/* Other calls fail rather than kill, since libdw looks for files by itself and copes with a refusal. */
static int filter_system_calls(void) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
        if (!filter)
                return -ENOMEM;

        int r = add_rules(filter) ?: seccomp_load(filter);
        seccomp_release(filter);
        return r;
}

int sandbox_enter(bool background, Error *error) {
        if (background)
                setpriority(PRIO_PROCESS, 0, BACKGROUND_NICE);

        int r = limit_resources();
        if (r < 0)
                return error_set(error, r, "Cannot limit resources: %m");

        r = privileges_drop(error);
        if (r < 0)
                return r;

        r = filter_system_calls();
        if (r < 0)
                return error_set(error, r, "Cannot install the system call filter: %m");
        return 0;
}
