#include <string.h>

#include "daemon/worker/elf/inference.h"

/* A long stretch is traced a piece at a time, with a margin for the functions that reach into the piece. */
#define PIECE_SIZE (16 * KIB)
#define FUNCTION_SIZE_MAX (256 * KIB)
#define PROLOGUE_ALIGNMENT 4
#define CACHED_ROWS_MAX 32768
#define TRACED_PER_BATCH_MAX (2 * MIB) /* well within the time that the worker is given */

struct Inference {
        uint64_t entry_point;
        GHashTable *pieces; /* by their bounds, their rows */
        GHashTable *rules;
        size_t n_rows, n_traced;
};

Inference *inference_new(uint64_t entry_point) {
        Inference *inference = g_new(Inference, 1);

        *inference = (Inference){
                .entry_point = entry_point,
                .pieces = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify) g_array_unref),
                .rules = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify) g_bytes_unref,
                                               NULL),
        };
        return inference;
}

void inference_free(Inference *inference) {
        g_hash_table_unref(inference->pieces);
        g_hash_table_unref(inference->rules);
        g_free(inference);
}

void inference_rest(Inference *inference) {
        inference->n_traced = 0;
}

static void set_signal_rule(const Abi *abi, const SignalTrampoline *trampoline, Answer *answer) {
        UnwindRule *rule = &answer->span.rule;

        *rule = (UnwindRule){ RULE_SIGNAL, .return_register = abi->pc, .n_cfa_steps = 1, .n_steps = 1 };
        answer->steps[0] = (RuleStep){ RULE_PUSH_REGISTER, .base = abi->sp };
        for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
                if (trampoline->offsets[number] != 0)
                        answer->steps[rule->n_steps++] =
                                (RuleStep){ RULE_RESTORE_SAVED, number, RULE_BASE_CFA,
                                            .number = trampoline->offsets[number] };
}

static bool find_trampoline(const Text *text, uint64_t address, Answer *answer) {
        for (const SignalTrampoline *trampoline = arch_signal_trampolines; trampoline->size > 0;
             trampoline++)
                for (int at = trampoline->first;
                     trampoline->elf_machine == text->abi->elf_machine && at <= trampoline->last; at++) {
                        uint64_t start = address - at;
                        const uint8_t *bytes = text_bytes(text, start, trampoline->size);

                        if (bytes && memcmp(bytes, trampoline->code, trampoline->size) == 0) {
                                if (trampoline->ends_stack)
                                        answer->span.rule = (UnwindRule){ RULE_OUTERMOST };
                                else
                                        set_signal_rule(text->abi, trampoline, answer);
                                answer->span.function = start - 1;
                                answer_narrow(answer, start + trampoline->first,
                                              start + trampoline->last + 1);
                                return true;
                        }
                }
        return false;
}

/* Programs that have no rules at all, such as browsers, mostly have frame pointers. Returns whether the
 * start was found. */
static bool narrow_to_prologues(const Text *text, uint64_t address, Stretch *stretch) {
        uint64_t start = address - address % PROLOGUE_ALIGNMENT, end = start + PROLOGUE_ALIGNMENT;

        for (; !arch_opens_frame(text, start); start -= PROLOGUE_ALIGNMENT)
                if (start <= stretch->start || address - start > PIECE_SIZE)
                        return false;
        for (; end < stretch->end && !arch_opens_frame(text, end); end += PROLOGUE_ALIGNMENT)
                if (end - start > 2 * PIECE_SIZE)
                        return false;

        *stretch = (Stretch){ MAX(start, stretch->start), MIN(end, stretch->end) };
        return true;
}

/* NULL if there is no time left. */
static const GArray *
rows_of(Inference *inference, const Text *text, Stretch stretch, uint64_t address, Answer *answer) {
        bool is_long =
                stretch.end - stretch.start > (stretch.is_function ? FUNCTION_SIZE_MAX : 2 * PIECE_SIZE);

        if (is_long && !narrow_to_prologues(text, address, &stretch)) {
                uint64_t piece = address - (address - stretch.start) % PIECE_SIZE;
                uint64_t start = piece - MIN(piece - stretch.start, PIECE_SIZE);

                answer_narrow(answer, piece, piece + PIECE_SIZE);
                stretch = (Stretch){ start, MIN(stretch.end, piece + PIECE_SIZE + PIECE_SIZE / 4),
                                     .starts_blind = start > stretch.start };
        }
        answer_narrow(answer, stretch.start, stretch.end);

        uint64_t key = answer->span.start ^ answer->span.end << 32;
        GArray *rows = g_hash_table_lookup(inference->pieces, GSIZE_TO_POINTER(key));
        if (rows)
                return rows;

        if (inference->n_traced > TRACED_PER_BATCH_MAX)
                return NULL;
        inference->n_traced += stretch.end - stretch.start;

        if (inference->n_rows > CACHED_ROWS_MAX) {
                g_hash_table_remove_all(inference->pieces);
                g_hash_table_remove_all(inference->rules);
                inference->n_rows = 0;
        }
        rows = trace_stretch(text, stretch, inference->entry_point, inference->rules);
        g_hash_table_insert(inference->pieces, GSIZE_TO_POINTER(key), rows);
        inference->n_rows += rows->len + 1;
        return rows;
}

void inference_look_up(
        Inference *inference, const Text *text, Stretch stretch, uint64_t address, Answer *answer) {
        if (find_trampoline(text, address, answer))
                return;

        const GArray *array = rows_of(inference, text, stretch, address, answer);
        if (!array) {
                answer_narrow(answer, address, address + 1);
                answer->span.rule = (UnwindRule){ RULE_OPAQUE };
                answer->span.function = address;
                return;
        }
        const TracedRow *rows = (const TracedRow *) array->data;
        size_t n = PARTITION_POINT(i, array->len, rows[i].end <= address);

        if (n == array->len || rows[n].start > address) {
                answer_narrow(answer, n > 0 ? rows[n - 1].end : 0,
                              n < array->len ? rows[n].start : UINT64_MAX);
                answer->span.rule = (UnwindRule){ RULE_OPAQUE };
                answer->span.function = answer->span.start;
        } else {
                answer_narrow(answer, rows[n].start, rows[n].end);
                answer->span.rule = rows[n].rule->header;
                memcpy(answer->steps, rows[n].rule->steps, answer->span.rule.n_steps * sizeof(RuleStep));
                answer->span.function = rows[n].function;
        }
}

/* A system call may be clone(), after which the new thread has no caller. */
static bool may_change_stack(const Text *text, Stretch function) {
        Instruction instruction;

        for (uint64_t address = function.start;
             address < function.end && arch_decode(text, address, &instruction);
             address += instruction.size) {
                if (instruction.flow == FLOW_SYSCALL)
                        return true;
                FOREACH_ARRAY (effect, instruction.effects, instruction.n_effects)
                        if (effect->kind != EFFECT_STORE && effect->operand == text->abi->sp)
                                return true;
        }
        return false;
}

static bool is_doubtful(const Text *text, Stretch function, const Answer *answer) {
        const Abi *abi = text->abi;
        const UnwindRule *rule = &answer->span.rule;
        bool is_pushed = abi->link == abi->pc;

        if (rule->kind != RULE_CALL || rule->n_cfa_steps != 1 || answer->steps[0].base != abi->sp ||
            function.end - function.start > FUNCTION_SIZE_MAX)
                return false;

        int64_t size = (int64_t) answer->steps[0].number - (is_pushed ? abi->word_size : 0);

        /* vfork() rightly pops its return address into a register, which is the last step. */
        if (size < 0)
                return answer->steps[rule->n_steps - 1].op == RULE_RESTORE_SAVED;

        return size == 0 && rule->n_steps == 1 + is_pushed && rule->return_register == abi->link &&
               answer->span.start == function.start && answer->span.end == function.end &&
               may_change_stack(text, function);
}

void inference_correct(
        Inference *inference, const Text *text, Stretch function, uint64_t address, Answer *answer) {
        if (!is_doubtful(text, function, answer))
                return;

        Answer traced = { .span = { function.start, function.end } };
        inference_look_up(inference, text, function, address, &traced);
        answer_narrow(answer, traced.span.start, traced.span.end);
        if (traced.span.rule.kind != RULE_OPAQUE) {
                answer->span.rule = traced.span.rule;
                memcpy(answer->steps, traced.steps, sizeof(answer->steps));
        }
}
