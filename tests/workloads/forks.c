/* forks COUNT SECONDS [same-pid]: children, one after another, that each burn CPU in child() with no exec.
 */

#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

FRAME static void child(double seconds) {
        BURN(seconds);
        _exit(0);
}

int main(int argc, char *argv[]) {
        pid_t pid = 0;

        for (int i = 0; i < atoi(argv[1]); i++) {
                struct clone_args arguments = { .exit_signal = SIGCHLD };

                if (argc > 3 && pid > 0) {
                        arguments.set_tid = (uintptr_t) &pid;
                        arguments.set_tid_size = 1;
                }

                pid = (pid_t) syscall(SYS_clone3, &arguments, sizeof(arguments));
                if (pid == 0)
                        child(atof(argv[2]));
                if (pid < 0 || waitpid(pid, NULL, 0) < 0)
                        return 1;
        }
        printf("%d\n", pid);
        return 0;
}
