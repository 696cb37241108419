/* What is known about the code of one file: a rule and frames for each stretch that has been asked about. */
#pragma once

#include "daemon/sample/sample.h"
#include "daemon/worker/protocol.h"

typedef struct Rule {
        UnwindRule header;
        RuleStep steps[];
} Rule;

/* A function, with the calls that are inlined into it at one place. Innermost first. The count is kept apart
 * from the frames, so that a walk need not wait for their memory. */
typedef struct FrameList {
        const Frame *items;
        size_t n;
} FrameList;

typedef struct Span {
        uint16_t start, end; /* within its page */
        uint32_t n_frames;   /* 0 where the source has nothing to say */
        const Frame *frames;
        const Rule *rule;
} Span;

static inline FrameList span_frames(const Span *span) {
        return (FrameList) { span->frames, span->n_frames };
}

typedef struct Spans {
        GHashTable *pages;
        GHashTable *shared; /* rules and frame lists, by the key of their bytes */
        size_t size;        /* in bytes, roughly */
} Spans;

/* How the frames of a reply are to be labelled. The strings must outlive the spans. */
typedef struct SpanOrigin {
        const char *file, *build_id;
        FrameKind kind;
        const Spans *functions; /* if set, these name the outermost frame of each list */
} SpanOrigin;

void spans_clear(Spans *spans);

/* Lasts until the spans are next changed. */
const Span *spans_find(const Spans *spans, uint64_t place);

/* Takes the body of a worker's reply to a look-up of these places, which ascend. It is checked, and after
 * -EBADMSG only what was sound has been added. */
int spans_add_reply(Spans *spans,
                    const SpanOrigin *origin,
                    const uint64_t *places,
                    size_t n_places,
                    const uint8_t *bytes,
                    size_t size);

/* FILE+0xOFFSET. The result is for g_free(). */
char *unnamed_frame_name(const char *file, uint64_t offset);
