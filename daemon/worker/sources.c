#include "daemon/worker/source.h"

const SourceType *source_type_of(SourceKind kind) {
        switch (kind) {
        case SOURCE_ELF:
                return &elf_source_type;
        case SOURCE_DWARF:
                return &dwarf_source_type;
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
