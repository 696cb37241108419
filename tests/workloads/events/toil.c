/* Keeps every CPU at one kind of work, and counts the work done where a benchmark can watch.
 *
 *   toil COUNTS compute             arithmetic
 *   toil COUNTS fork                fork, exec and wait for /bin/true
 *   toil COUNTS switch CGROUP...    on each CPU, a byte goes round a ring of processes, each in its own
 * cgroup
 *
 * COUNTS is a file with 128 bytes for each CPU, of which the first 8 are its count. It prints a line when
 * all have been started, and ends with its input. */

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef struct Count {
        alignas(128) volatile uint64_t n;
} Count;

/* Returns true in the child. */
static int fork_on(int cpu) {
        cpu_set_t cpus = {};

        pid_t pid = fork();
        if (pid > 0)
                return 0;

        CPU_SET(cpu, &cpus);
        if (pid < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
                err(EXIT_FAILURE, "fork");
        return 1;
}

static void compute(Count *count) {
        for (uint64_t x = 1;; count->n++) {
                for (int i = 0; i < 5000; i++) {
                        x = x * 6364136223846793005 + 1;
                        __asm__ volatile("" : "+r"(x));
                }
                /* Asking brings the cgroup's CPU time up to date, which would otherwise wait for a tick. */
                clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){});
        }
}

static void run_programs(Count *count) {
        for (;; count->n++) {
                pid_t pid = fork();

                if (pid == 0)
                        _exit(execl("/bin/true", "true", NULL));
                if (pid < 0 || waitpid(pid, NULL, 0) < 0)
                        err(EXIT_FAILURE, "fork");
        }
}

static void pass_on(const char *cgroup, int input, int output, Count *count) {
        char path[PATH_MAX], byte;

        snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
        FILE *procs = fopen(path, "we");
        if (!procs || fputs("0", procs) < 0 || fclose(procs) != 0)
                err(EXIT_FAILURE, "%s", path);

        while (read(input, &byte, 1) == 1 && write(output, &byte, 1) == 1)
                count->n++;
        _exit(EXIT_FAILURE);
}

static void start_ring(char **cgroups, int n_cgroups, int cpu, int n_cpus, Count *count) {
        int first[2];

        if (pipe(first) < 0 || write(first[1], "", 1) != 1)
                err(EXIT_FAILURE, "pipe");

        for (int i = cpu, input = first[0]; i < n_cgroups; i += n_cpus) {
                int next[2] = { -1, first[1] };

                if (i + n_cpus < n_cgroups && pipe(next) < 0)
                        err(EXIT_FAILURE, "pipe");
                if (fork_on(cpu))
                        pass_on(cgroups[i], input, next[1], count);
                close(input);
                close(next[1]);
                input = next[0];
        }
}

int main(int argc, char *argv[]) {
        int n_cpus = (int) sysconf(_SC_NPROCESSORS_ONLN);

        if (argc < 3)
                return EXIT_FAILURE;

        Count *counts = mmap(NULL, n_cpus * sizeof(Count), PROT_READ | PROT_WRITE, MAP_SHARED,
                             open(argv[1], O_RDWR | O_CLOEXEC), 0);
        if (counts == MAP_FAILED)
                err(EXIT_FAILURE, "%s", argv[1]);

        for (int cpu = 0; cpu < n_cpus; cpu++)
                if (strcmp(argv[2], "switch") == 0)
                        start_ring(argv + 3, argc - 3, cpu, n_cpus, &counts[cpu]);
                else if (fork_on(cpu))
                        (strcmp(argv[2], "fork") == 0 ? run_programs : compute)(&counts[cpu]);

        puts("started");
        fflush(stdout);
        while (getchar() != EOF)
                continue;
        return EXIT_SUCCESS;
}
