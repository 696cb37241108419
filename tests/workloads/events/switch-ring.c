/* Does nothing but switch: on each CPU, one byte goes round a ring of processes, each in its own cgroup.
 *
 *   switch-ring CGROUP-FOLDER...
 *
 * For each line of its input it prints the number of hand-overs so far. */

#include <err.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef struct Ring {
        _Alignas(128) atomic_long n_passed;
} Ring;

static void pass_on(const char *cgroup, int cpu, int input, int output, Ring *ring) {
        char path[PATH_MAX], byte;
        cpu_set_t cpus = {};

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
        FILE *procs = fopen(path, "we");
        CPU_SET(cpu, &cpus);
        if (!procs || fputs("0", procs) < 0 || fclose(procs) != 0 ||
            sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
                err(EXIT_FAILURE, "%s", path);

        while (read(input, &byte, 1) == 1 && write(output, &byte, 1) == 1)
                atomic_fetch_add_explicit(&ring->n_passed, 1, memory_order_relaxed);
        _exit(EXIT_FAILURE);
}

int main(int argc, char *argv[]) {
        int n_cpus = (int) sysconf(_SC_NPROCESSORS_ONLN);
        Ring *rings =
                mmap(NULL, n_cpus * sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

        for (int cpu = 0; cpu < n_cpus; cpu++) {
                int first[2];

                if (pipe(first) < 0 || write(first[1], "", 1) != 1)
                        err(EXIT_FAILURE, "pipe");

                for (int i = 1 + cpu, input = first[0]; i < argc; i += n_cpus) {
                        int next[2] = { -1, first[1] };

                        if (i + n_cpus < argc && pipe(next) < 0)
                                err(EXIT_FAILURE, "pipe");
                        if (fork() == 0)
                                pass_on(argv[i], cpu, input, next[1], &rings[cpu]);
                        close(input);
                        close(next[1]);
                        input = next[0];
                }
        }

        for (int c; (c = getchar()) != EOF;) {
                long sum = 0;

                for (int cpu = 0; cpu < n_cpus; cpu++)
                        sum += rings[cpu].n_passed;
                if (c == '\n')
                        printf("%ld\n", sum);
                fflush(stdout);
        }
        return EXIT_SUCCESS;
}
