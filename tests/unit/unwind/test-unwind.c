/* Steps over stacks that the test lays out. */

#include <linux/perf_event.h>

#include "daemon/unwind/unwind.h"
#include "tests/unit/test.h"

#define BOTTOM 0x10000
#define PC 0x5000
#define SPARE 3 /* a register with no role */

static const uint64_t words[] = { 0x1111, 0x2222, BOTTOM + 32, 0x4444, 0, 0x6666 };

static Unwinder start(void) {
        Registers registers;
        Unwinder unwinder;

        arch_registers_decode(PERF_SAMPLE_REGS_ABI_64, (uint64_t[64]){}, &registers);
        registers.values[registers.abi->sp] = BOTTOM;
        registers.values[registers.abi->fp] = BOTTOM + 16;
        registers.values[registers.abi->pc] = PC;
        unwinder_init(&unwinder, &registers, (StackView){ BOTTOM, (const uint8_t *) words, sizeof(words) },
                      (CallChain){});
        return unwinder;
}

/* The CFA is sp plus the frame's size. */
static UnwindResult follow(Unwinder *unwinder, RuleKind kind, int32_t size, RuleStep link) {
        const Abi *abi = unwinder->registers.abi;
        UnwindRule rule = { kind, abi->link, .n_cfa_steps = 1, .n_steps = 2 };

        link.target = abi->link;
        RuleStep steps[] = { { RULE_PUSH_REGISTER, .base = abi->sp, .number = size }, link };
        assert_true(rule_is_valid(&rule, steps));
        return unwinder_step(unwinder, &rule, steps);
}

static RuleStep saved_at(int32_t offset) {
        return (RuleStep){ RULE_RESTORE_SAVED, .base = RULE_BASE_CFA, .number = offset };
}

static void test_a_caller_is_looked_up_before_its_return_address(void **state) {
        Unwinder unwinder = start();

        assert_int_equal(unwinder_address(&unwinder), PC);
        assert_int_equal(follow(&unwinder, RULE_CALL, 16, saved_at(-8)), UNWIND_NEXT);
        assert_int_equal(unwinder_address(&unwinder), 0x2221);
        assert_int_equal(follow(&unwinder, RULE_SIGNAL, 16, saved_at(-8)), UNWIND_NEXT);
        assert_int_equal(unwinder_address(&unwinder), 0x4444);
        assert_int_equal(follow(&unwinder, RULE_CALL, 32, saved_at(-8)), UNWIND_BEYOND_COPY);
}

static void test_rules_that_loop_are_stopped(void **state) {
        Unwinder unwinder = start();
        RuleStep same_place = { RULE_RESTORE_VALUE, .base = unwinder.registers.abi->pc };
        unsigned n = 0;

        assert_int_equal(follow(&unwinder, RULE_CALL, 0, saved_at(0)), UNWIND_STUCK);
        assert_int_equal(follow(&unwinder, RULE_CALL, -8, saved_at(8)), UNWIND_STUCK);
        assert_int_equal(follow(&unwinder, RULE_CALL, 8, same_place), UNWIND_STUCK);
        while (n < 100 && follow(&unwinder, RULE_SIGNAL, 0, saved_at(0)) == UNWIND_NEXT &&
               follow(&unwinder, RULE_CALL, 0, (RuleStep){ RULE_RESTORE_VALUE, .base = SPARE }) ==
                       UNWIND_NEXT)
                n++;
        assert_true(n < 10);
}

static void test_only_code_that_may_keep_a_frame_pointer_is_left_by_it(void **state) {
        Unwinder unwinder = start();

        assert_int_equal(unwinder_step(&unwinder, &(UnwindRule){ RULE_OPAQUE }, NULL), UNWIND_STUCK);
        assert_int_equal(unwinder_step(&unwinder, &(UnwindRule){ RULE_NONE }, NULL), UNWIND_NEXT);
        assert_int_equal(unwinder_address(&unwinder), 0x4443);
}

static void test_clone_ends_only_the_new_threads_stack(void **state) {
        Unwinder child = start(), parent = start();

        parent.registers.values[parent.registers.abi->result] = 1234;
        assert_int_equal(follow(&child, RULE_CLONE, 8, saved_at(-8)), UNWIND_COMPLETE);
        assert_int_equal(follow(&parent, RULE_CLONE, 8, saved_at(-8)), UNWIND_NEXT);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_caller_is_looked_up_before_its_return_address),
                cmocka_unit_test(test_rules_that_loop_are_stopped),
                cmocka_unit_test(test_only_code_that_may_keep_a_frame_pointer_is_left_by_it),
                cmocka_unit_test(test_clone_ends_only_the_new_threads_stack),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
