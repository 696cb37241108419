/* For the targets that ask a source of the worker. */
#pragma once

#include "daemon/worker/source.h"
#include "tests/fuzz/fuzz.h"

/* Checks what perfd would refuse the whole reply for. Returns where the span ends. */
static inline uint64_t ask(Source *source, uint64_t place) {
        Answer answer = { .span = { .end = UINT64_MAX, .function = place } };

        if (place == UINT64_MAX)
                return place;

        source->type->look_up(source, place, &answer);
        g_assert(answer.span.start <= place && place < answer.span.end);
        g_assert(rule_is_valid(&answer.span.rule, answer.steps));
        FOREACH_ARRAY (frame, answer.frames, answer.span.n_frames) {
                touch_text(frame->name);
                touch_text(frame->source);
                g_free(frame->name);
                g_free(frame->source);
        }
        return answer.span.end;
}
