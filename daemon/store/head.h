/* A head holds a few minutes of recent data in memory, with names and stacks of its own.
 *
 * Its arrays only grow and never move, so a thread that was handed a HeadSize can read that much of them
 * with no lock while the collector goes on adding. */
#pragma once

#include "daemon/store/model.h"
#include "daemon/store/varint.h"

/* A head is closed at each multiple of this. */
#define HEAD_PERIOD 300u

/* One sample. */
typedef struct Tick {
        Second time;
        uint32_t task, stack;
        uint16_t cpu, in_kernel;
        uint64_t value;
} Tick;

typedef struct HeadSize {
        uint32_t names, locations, nodes, tasks, ticks, cells;
        Second since, until; /* of its ticks and cells; both 0 while there are none */
        Second lateness;     /* the most that a tick was behind `until` when it was added */
} HeadSize;

/* What an empty head has: no name, and the empty stack. */
#define HEAD_SIZE_EMPTY ((HeadSize) { .names = 1, .nodes = 1 })

typedef struct Head {
        int64_t id; /* random; names it in the journal */

        HeadSize journaled; /* how much of it is in the journal; the writer's */

        /* Set instead of the arrays in a head that waits for a disk: a journal record of all of it. */
        GBytes *packed;

        size_t capacity; /* bytes in each array */
        uint8_t *text;
        uint32_t *name_ends; /* in text */
        Location *locations;
        uint64_t *functions; /* by location, as frame_function_key() gives them */
        Node *nodes;
        Task *tasks;
        Tick *ticks;
        Cell *cells;
} Head;

Head *head_new(int64_t id, size_t capacity);
/* Takes the record. */
Head *head_new_packed(int64_t id, GBytes *record);
Head *head_ref(Head *head);

/* Sets the key of a location's function, once its names are in place. */
void head_key_location(Head *head, uint32_t location);

/* As much of a head as may be read. */
typedef struct HeadView {
        Head *head;
        HeadSize size;
} HeadView;

size_t head_view_bytes(const HeadView *view);
void head_view_clear(HeadView *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HeadView, head_view_clear)

static inline Span head_name(const Head *head, NameId id) {
        uint32_t start = head->name_ends[id - 1];

        return (Span) { head->text + start, head->name_ends[id] - start };
}

static inline Tree head_view_tree(const HeadView *view) {
        return (Tree) { view->head->locations, view->size.locations, view->head->nodes, view->size.nodes };
}

static inline Row tick_to_row(const Tick *tick) {
        return (Row) { tick->time, tick->task, tick->stack, tick->cpu, 1, tick->in_kernel, tick->value };
}

static inline void head_size_cover(HeadSize *size, Second time) {
        size->since = size->until == 0 ? time : MIN(size->since, time);
        size->until = MAX(size->until, time + 1);
}

static inline void head_size_cover_tick(HeadSize *size, Second time) {
        head_size_cover(size, time);
        size->lateness = MAX(size->lateness, size->until - time);
}

/* A run of ticks that has all those in [since, until). They are in order but for their lateness. */
static inline const Tick *head_view_ticks(const HeadView *view, Second since, Second until, size_t *ret_n) {
        const Tick *ticks = view->head->ticks;
        uint64_t lateness = view->size.lateness;
        size_t first = PARTITION_POINT(i, view->size.ticks, ticks[i].time + lateness <= since);

        *ret_n = PARTITION_POINT(i, view->size.ticks - first, ticks[first + i].time < until + lateness);
        return ticks + first;
}
