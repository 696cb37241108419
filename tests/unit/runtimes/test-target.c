#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/runtimes/target.h"
#include "tests/unit/test.h"

static void test_a_bad_piece_costs_only_itself(void **state) {
        size_t page = getpagesize();
        char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        Target target = { getpid() };
        TargetPiece pieces[600];
        uint16_t words[600];

        memset(memory, 'x', page);
        mprotect(memory + page, page, PROT_NONE);

        /* Some lie across the end of what can be read, and some at 0. */
        for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
                char *address = i % 300 == 7 ? memory + page - 1 : i % 300 == 8 ? NULL : memory + i;

                pieces[i] = (TargetPiece){ (uintptr_t) address, &words[i], sizeof(*words) };
        }
        target_read_many(&target, pieces, G_N_ELEMENTS(pieces));

        for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
                assert_int_equal(pieces[i].ok, i % 300 != 7 && i % 300 != 8);
                assert_true(!pieces[i].ok || words[i] == ('x' << 8 | 'x'));
        }
        assert_in_range(target.n_calls, 5, 8);
        assert_false(target_read(&target, (uintptr_t) memory + page - 1, words, sizeof(*words)));
        munmap(memory, 2 * page);
}

static void test_a_batch_is_bounded(void **state) {
        g_autofree void *from = g_malloc0(MIB), *to = g_malloc(MIB);
        Target target = { getpid() };
        size_t n = 0;

        while (target_read(&target, (uintptr_t) from, to, MIB))
                n++;
        assert_int_equal(n, TARGET_BYTES_MAX / MIB);
        assert_true(target_is_spent(&target));
}

static void test_exec_breaks_the_seal(void **state) {
        TargetSeal seal;
        int status;

        pid_t pid = fork();
        if (pid == 0) {
                raise(SIGSTOP);
                execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
                _exit(1);
        }

        waitpid(pid, &status, WUNTRACED);
        int sealed = target_read_seal(pid, &seal), before = target_check_seal(pid, &seal);
        kill(pid, SIGCONT);
        waitpid(pid, &status, WUNTRACED);
        int after = target_check_seal(pid, &seal);
        kill(pid, SIGKILL);
        waitpid(pid, &status, 0);

        assert_int_equal(sealed, 0);
        assert_int_equal(before, 0);
        assert_int_equal(after, -ESTALE);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_bad_piece_costs_only_itself),
                cmocka_unit_test(test_a_batch_is_bounded),
                cmocka_unit_test(test_exec_breaks_the_seal),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
