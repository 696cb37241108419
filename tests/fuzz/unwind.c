/* Rules, registers, the kernel's chain and a stack. Whatever rule_is_valid() lets through must be safe. */

#include "daemon/unwind/unwind.h"
#include "tests/fuzz/fuzz.h"

#define RULES_MAX 3
#define STEPS_TAKEN 64

/* Small numbers, so that they often lead into the stack. */
static uint64_t *take_words(Input *input, size_t n) {
        uint64_t *words = g_new(uint64_t, n);

        FOREACH_ARRAY (word, words, n)
                *word = (int64_t) TAKE(input, int8_t) * 4;
        return words;
}

static bool ignore(void *userdata, uint64_t address) {
        return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Input input = { data, size };
        g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func(g_free);
        UnwindRule rules[RULES_MAX];
        Registers registers;
        Unwinder unwinder;

        FOREACH_ARRAY (rule, rules, RULES_MAX) {
                *rule = TAKE(&input, UnwindRule);
                RuleStep *own = g_malloc(rule->n_steps * sizeof(RuleStep) ?: 1);

                input_take(&input, own, rule->n_steps * sizeof(RuleStep));
                g_ptr_array_add(steps, own);
                if (!rule_is_valid(rule, own))
                        *rule = (UnwindRule){};
        }

        uint64_t abi = TAKE(&input, uint8_t) % 2 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
        size_t chain_length = TAKE(&input, uint8_t) % 8, stack_size = TAKE(&input, uint8_t);
        g_autofree uint64_t *values = take_words(&input, __builtin_popcountll(ARCH_PERF_REGISTERS)),
                            *chain = take_words(&input, chain_length),
                            *words = take_words(&input, stack_size / sizeof(uint64_t) + 1);
        g_autofree uint8_t *stack = g_memdup2(words, stack_size);

        arch_registers_decode(abi, values, &registers);
        unwinder_init(&unwinder, &registers,
                      (StackView){ registers.values[registers.abi->sp], stack, stack_size },
                      (CallChain){ chain, chain_length });
        for (size_t i = 0; i < STEPS_TAKEN; i++)
                if (unwinder_step(&unwinder, &rules[i % RULES_MAX], steps->pdata[i % RULES_MAX]) !=
                    UNWIND_NEXT)
                        break;
        unwinder_guess(&unwinder, 0, UINT64_MAX, ignore, NULL);
        return 0;
}
