/* A file that the worker answers from. */
#pragma once

#include "daemon/worker/protocol.h"

typedef struct AnswerFrame {
        char *name, *source; /* owned; NULL where not known */
        uint32_t line;
} AnswerFrame;

typedef struct Answer {
        WireSpan span;
        RuleStep steps[RULE_STEPS_MAX];
        AnswerFrame frames[WORKER_FRAMES_MAX];
} Answer;

/* Shrinks the span to the part that also lies in [start, end). */
static inline void answer_narrow(Answer *answer, uint64_t start, uint64_t end) {
        answer->span.start = MAX(answer->span.start, start);
        answer->span.end = MIN(answer->span.end, end);
}

/* Takes the strings. Frames are added from the innermost outwards; at the limit the last one is replaced, so
 * that the function that holds the code is never lost. */
void answer_add_frame(Answer *answer, char *name, char *source, uint32_t line);

/* Adds to the rule. The steps that compute the CFA come first. */
void answer_add_step(Answer *answer, RuleOp op, uint8_t target, uint8_t base, int32_t number);

typedef struct Source Source;
typedef struct FunctionSearch FunctionSearch;

/* Descriptors stay the caller's. */
typedef struct SourceType {
        /* previous is the source that was open under this number, or NULL. It may be returned again. */
        int (*open)(Source *previous, int fd, int scratch_fd, Source **ret, OpenReply *reply);
        int (*add_companion)(Source *source, int fd, int scratch_fd, OpenReply *reply); /* optional */
        /* The answer comes with the widest span, no rule, no frames, and the place as its function. */
        void (*look_up)(Source *source, uint64_t place, Answer *answer);
        void (*free)(Source *source);
        void (*rest)(Source *source); /* optional: after each batch of look-ups */
        void (*offer_functions)(Source *source, FunctionSearch *search); /* optional */
} SourceType;

struct Source {
        const SourceType *type;
};

extern const SourceType elf_source_type, go_source_type, dwarf_source_type, perf_map_source_type,
        jitdump_source_type;

/* NULL for a kind that does not exist. */
const SourceType *source_type_of(SourceKind kind);
