#include "daemon/events/recorder/rewind.h"

typedef struct Reel {
        char *name;
        StreamCopy *copy;
        nsec_t time; /* of the next sample, or of the last one read */
} Reel;

struct Rewind {
        nsec_t from, until;
        nsec_t overwritten_before;
        GPtrArray *reels;
        GSequence *waiting; /* of the reels that have a sample left, the newest first */
        RecordBuffer scratch;
};

static void reel_free(void *p) {
        Reel *reel = p;

        g_free(reel->name);
        g_free(reel->copy);
        g_free(reel);
}

static int reel_compare(const void *a, const void *b, void *userdata) {
        return CMP(((const Reel *) b)->time, ((const Reel *) a)->time);
}

/* Puts the reel in line with its next sample, if it has one. */
static void rewind_queue(Rewind *rewind, Reel *reel) {
        Ring *ring = &reel->copy->ring;

        for (const struct perf_event_header *header; (header = ring_peek(ring));
             ring->position += header->size) {
                if (header->type != PERF_RECORD_SAMPLE)
                        continue;

                reel->time = (nsec_t) ring_peek_word(ring, record_time_offset(header));
                if (reel->time < rewind->from)
                        return;
                if (reel->time < rewind->until) {
                        g_sequence_insert_sorted(rewind->waiting, reel, reel_compare, NULL);
                        return;
                }
        }

        /* On older kernels a sample of an io_uring worker overruns the header of the one before it. */
        if (reel->copy->overwritten || ring->position < ring->end)
                rewind->overwritten_before = MAX(rewind->overwritten_before, MIN(reel->time, rewind->until));
}

Rewind *rewind_new(nsec_t from, nsec_t until) {
        Rewind *rewind = g_new(Rewind, 1);

        rewind->from = rewind->overwritten_before = from;
        rewind->until = until;
        rewind->reels = g_ptr_array_new_with_free_func(reel_free);
        rewind->waiting = g_sequence_new(NULL);
        return rewind;
}

void rewind_free(Rewind *rewind) {
        g_sequence_free(rewind->waiting);
        g_ptr_array_unref(rewind->reels);
        g_free(rewind);
}

void rewind_add(Rewind *rewind, const char *name, StreamCopy *copy) {
        Reel *reel = g_new(Reel, 1);

        *reel = (Reel){ g_strdup(name), copy, rewind->until };
        g_ptr_array_add(rewind->reels, reel);
        rewind_queue(rewind, reel);
}

static Reel *rewind_first(const Rewind *rewind) {
        return g_sequence_is_empty(rewind->waiting) ?
                       NULL :
                       g_sequence_get(g_sequence_get_begin_iter(rewind->waiting));
}

const char *rewind_next(Rewind *rewind, Record *ret) {
        for (Reel *reel; (reel = rewind_first(rewind));) {
                StreamCopy *copy = reel->copy;

                g_sequence_remove(g_sequence_get_begin_iter(rewind->waiting));
                int r = record_decode(ring_read(&copy->ring, &rewind->scratch), copy->sample_type, ret);
                rewind_queue(rewind, reel);
                if (r >= 0) {
                        ret->cpu = copy->cpu;
                        return reel->name;
                }
        }
        return NULL;
}

nsec_t rewind_complete_since(const Rewind *rewind) {
        const Reel *next = rewind_first(rewind);

        return MAX(rewind->overwritten_before, next ? next->time + 1 : INT64_MIN);
}
