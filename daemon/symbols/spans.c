#include <inttypes.h>
#include <string.h>

#include "daemon/symbols/spans.h"

/* Spans are cut at page boundaries, so that a look-up is one hash and a short search, and an insertion moves
 * little. */
#define PAGE_BITS 12
#define PAGE_BYTES (UINT64_C(1) << PAGE_BITS)
#define ENTRY_OVERHEAD 48 /* of a hash table's slot and of malloc */

typedef struct Page {
        size_t n;
        Span spans[];
} Page;

typedef struct Reader {
        const uint8_t *next, *end;
} Reader;

void spans_clear(Spans *spans) {
        g_clear_pointer(&spans->pages, g_hash_table_unref);
        g_clear_pointer(&spans->shared, g_hash_table_unref);
        spans->size = 0;
}

const Span *spans_find(const Spans *spans, uint64_t place) {
        const Page *page = spans->pages ?
                                   g_hash_table_lookup(spans->pages, GSIZE_TO_POINTER(place >> PAGE_BITS)) :
                                   NULL;
        if (!page)
                return NULL;

        uint16_t offset = place % PAGE_BYTES;
        size_t n = PARTITION_POINT(i, page->n, page->spans[i].end <= offset);
        return n < page->n && page->spans[n].start <= offset ? &page->spans[n] : NULL;
}

/* Adds the part of [start, end) around place that is in its page and not yet known. */
static void spans_insert(Spans *spans, uint64_t place, const WireSpan *wire, Span span) {
        void *key = GSIZE_TO_POINTER(place >> PAGE_BITS);
        uint64_t base = place - place % PAGE_BYTES;
        Page *page = NULL;

        if (!g_hash_table_steal_extended(spans->pages, key, NULL, (void **) &page)) {
                page = g_new0(Page, 1);
                spans->size += ENTRY_OVERHEAD;
        }

        size_t at = PARTITION_POINT(i, page->n, page->spans[i].end <= place - base);
        span.start = MAX(MAX(wire->start, base) - base, at > 0 ? page->spans[at - 1].end : 0u);
        span.end = MIN(wire->end - base, at < page->n ? page->spans[at].start : PAGE_BYTES);

        page = g_realloc(page, sizeof(Page) + (page->n + 1) * sizeof(Span));
        memmove(&page->spans[at + 1], &page->spans[at], (page->n++ - at) * sizeof(Span));
        page->spans[at] = span;
        g_hash_table_insert(spans->pages, key, page);
        spans->size += sizeof(Span);
}

static const void *shared_find(const Spans *spans, uint64_t key) {
        return g_hash_table_lookup(spans->shared, GSIZE_TO_POINTER(key));
}

static void *shared_add(Spans *spans, uint64_t key, size_t size) {
        void *memory = g_malloc(size);

        g_hash_table_insert(spans->shared, GSIZE_TO_POINTER(key), memory);
        spans->size += size + ENTRY_OVERHEAD;
        return memory;
}

/* Copies to ret unless that is NULL. Returns where the bytes were, or NULL if there are too few. */
static const char *take(Reader *reader, void *ret, size_t size) {
        const uint8_t *bytes = reader->next;

        if (size > (size_t) (reader->end - bytes))
                return NULL;
        reader->next += size;
        if (ret)
                memcpy(ret, bytes, size);
        return (const char *) bytes;
}

static const Rule *take_rule(Reader *reader, Spans *spans, const UnwindRule *header) {
        size_t size = header->n_steps * sizeof(RuleStep);
        RuleStep steps[RULE_STEPS_MAX];

        if (header->n_steps > RULE_STEPS_MAX || !take(reader, steps, size) || !rule_is_valid(header, steps))
                return NULL;

        uint64_t key = key_of_bytes(steps, size, key_of_bytes(header, sizeof(*header), 0));
        const Rule *known = shared_find(spans, key);
        if (known)
                return known;

        Rule *rule = shared_add(spans, key, sizeof(Rule) + size);
        rule->header = *header;
        memcpy(rule->steps, steps, size);
        return rule;
}

char *unnamed_frame_name(const char *file, uint64_t offset) {
        return g_strdup_printf("%s+0x%" PRIx64, basename(file), offset);
}

static char *take_text(Reader *reader, size_t length) {
        const char *bytes = take(reader, NULL, length);

        return length > 0 ? g_utf8_make_valid(bytes, (gssize) length) : NULL;
}

/* The reader holds exactly the span's frames. outer, if not NULL, names the last. */
static const Frame *frame_list_add(Spans *spans,
                                   uint64_t key,
                                   Reader reader,
                                   const WireSpan *wire,
                                   const SpanOrigin *origin,
                                   const Frame *outer) {
        g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
        Frame frames[WORKER_FRAMES_MAX];
        size_t size = wire->n_frames * sizeof(Frame);

        FOREACH_ARRAY (frame, frames, wire->n_frames) {
                WireFrame header = {};

                take(&reader, &header, sizeof(header));
                char *name = take_text(&reader, header.name_length),
                     *source = take_text(&reader, header.source_length);
                bool inlined = frame + 1 != frame_end, named = name;

                if (!inlined && outer && (outer->named || !name)) {
                        g_free(name);
                        name = g_strdup(outer->name);
                        named = outer->named;
                }
                if (!name)
                        name = origin->kind == FRAME_MANAGED ?
                                       g_strdup(origin->file) :
                                       unnamed_frame_name(origin->file, wire->function);

                *frame = (Frame){ .name = name,
                                  .file = origin->file,
                                  .build_id = origin->build_id,
                                  .source = source,
                                  .line = header.line,
                                  .kind = origin->kind,
                                  .named = named,
                                  .inlined = inlined };
                size += strlen(name) + 1 + (source ? strlen(source) + 1 : 0);
                g_ptr_array_add(texts, name);
                g_ptr_array_add(texts, source);
        }

        Frame *list = shared_add(spans, key, size);
        char *text = mempcpy(list, frames, wire->n_frames * sizeof(Frame));
        FOREACH_ARRAY (frame, list, wire->n_frames) {
                frame->name = strcpy(text, frame->name);
                text += strlen(text) + 1;
                if (frame->source) {
                        frame->source = strcpy(text, frame->source);
                        text += strlen(text) + 1;
                }
                frame_seal(frame);
        }
        return list;
}

static int take_frames(Reader *reader,
                       Spans *spans,
                       const WireSpan *wire,
                       const SpanOrigin *origin,
                       uint64_t place,
                       Span *ret) {
        const uint8_t *start = reader->next;

        if (wire->n_frames > WORKER_FRAMES_MAX)
                return -EBADMSG;
        for (unsigned i = 0; i < wire->n_frames; i++) {
                WireFrame frame;

                if (!take(reader, &frame, sizeof(frame)) ||
                    MAX(frame.name_length, frame.source_length) > WORKER_TEXT_MAX ||
                    !take(reader, NULL, (size_t) frame.name_length + frame.source_length))
                        return -EBADMSG;
        }

        const Span *function = origin->functions ? spans_find(origin->functions, place) : NULL;
        const Frame *outer =
                function && function->n_frames > 0 ? &function->frames[function->n_frames - 1] : NULL;
        uint64_t key =
                key_of_bytes(start, reader->next - start,
                             outer ? outer->key : key_of_bytes(&wire->function, sizeof(wire->function), 0));

        ret->n_frames = wire->n_frames;
        ret->frames = wire->n_frames == 0     ? NULL :
                      shared_find(spans, key) ?:
                                            frame_list_add(spans, key, (Reader){ start, reader->next }, wire,
                                                           origin, outer);
        return 0;
}

int spans_add_reply(Spans *spans,
                    const SpanOrigin *origin,
                    const uint64_t *places,
                    size_t n_places,
                    const uint8_t *bytes,
                    size_t size) {
        Reader reader = { bytes, bytes + size };

        if (!spans->pages) {
                spans->pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
                spans->shared = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        }

        /* Each span answers the first place that is still open, and any others that it covers. */
        for (size_t i = 0; i < n_places;) {
                WireSpan wire;
                Span span = {};

                if (!take(&reader, &wire, sizeof(wire)) || wire.start > places[i] || wire.end <= places[i] ||
                    !(span.rule = take_rule(&reader, spans, &wire.rule)) ||
                    take_frames(&reader, spans, &wire, origin, places[i], &span) < 0)
                        return -EBADMSG;

                for (; i < n_places && places[i] < wire.end; i++)
                        if (!spans_find(spans, places[i]))
                                spans_insert(spans, places[i], &wire, span);
        }
        return reader.next == reader.end ? 0 : -EBADMSG;
}
