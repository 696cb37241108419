#include "daemon/worker/source.h"

const SourceType *source_type_of(SourceKind kind) {
        switch (kind) {
        case SOURCE_ELF:
                return &go_source_type; /* It hands other files to elf_source_type. */
        case SOURCE_DWARF:
                return &dwarf_source_type;
        case SOURCE_PERF_MAP:
                return &perf_map_source_type;
        case SOURCE_JITDUMP:
                return &jitdump_source_type;
        default:
                return NULL;
        }
}

void answer_add_frame(Answer *answer, char *name, char *source, uint32_t line) {
        if (answer->span.n_frames == WORKER_FRAMES_MAX) {
                AnswerFrame *replaced = &answer->frames[--answer->span.n_frames];

                g_free(replaced->name);
                g_free(replaced->source);
        }
        answer->frames[answer->span.n_frames++] = (AnswerFrame){ name, source, line };
}

void answer_add_step(Answer *answer, RuleOp op, uint8_t target, uint8_t base, int32_t number) {
        UnwindRule *rule = &answer->span.rule;

        answer->steps[rule->n_steps++] =
                (RuleStep){ .op = op, .target = target, .base = base, .number = number };
        rule->n_cfa_steps += op < RULE_RESTORE_SAVED;
}
