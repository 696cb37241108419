/* Places, then the reply of a worker that has been taken over. */

#include "daemon/symbols/spans.h"
#include "tests/fuzz/fuzz.h"

#define N_PLACES 4

static void check_span(const Span *span) {
        g_assert(rule_is_valid(&span->rule->header, span->rule->steps));
        for (size_t i = 0; i < span->n_frames; i++) {
                const Frame *frame = &span->frames[i];

                g_assert(g_utf8_validate(frame->name, -1, NULL) &&
                         g_utf8_validate(frame->source ?: "", -1, NULL));
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Input input = { data, size };
        Spans code = {}, detail = {};
        uint64_t places[N_PLACES], place = 0;

        FOREACH_ARRAY (slot, places, N_PLACES)
                *slot = place += 1 + TAKE(&input, uint16_t);

        Spans *const layers[] = { &code, &detail };
        FOREACH_ARRAY (layer, layers, G_N_ELEMENTS(layers)) {
                SpanOrigin origin = { "/file", "00", FRAME_NATIVE, *layer == &detail ? &code : NULL };
                int r = spans_add_reply(*layer, &origin, places, N_PLACES, input.data, input.size);

                FOREACH_ARRAY (asked, places, N_PLACES) {
                        const Span *span = spans_find(*layer, *asked);

                        g_assert(span || r < 0);
                        if (span)
                                check_span(span);
                }
        }
        spans_clear(&detail);
        spans_clear(&code);
        return 0;
}
