/* The records that the store is made of, in memory and on disk alike.
 *
 * Text is kept apart, as names (names.h). A NameId counts within the head or the database that the record
 * came from, and 0 is no name. */
#pragma once

#include "common/clock.h"
#include "daemon/store/table.h"

typedef uint32_t NameId;

/* Unix time in seconds. */
typedef uint32_t Second;

#define SECONDS_PER_HOUR 3600u
/* Leaves room to round any time up. */
#define SECOND_MAX (UINT32_MAX - 30 * 24 * SECONDS_PER_HOUR)

static inline Second second_of(nsec_t time) {
        return CLAMP(time / NSEC_PER_SEC, 0, SECOND_MAX);
}

static inline Second second_floor(Second time, uint32_t step) {
        return time - time % step;
}

static inline Second second_ceil(Second time, uint32_t step) {
        return second_floor(time + step - 1, step);
}

typedef struct Location {
        NameId function, module;
        uint32_t line;
} Location;

/* A stack is a node: its innermost frame, and the stack that called it. */
typedef struct Node {
        uint32_t parent, location;
} Node;

/* Node 0 is the empty stack, and a parent comes before its children. */
typedef struct Tree {
        const Location *locations;
        size_t n_locations;
        const Node *nodes;
        size_t n_nodes;
        bool folded; /* rare stacks were counted as their callers' */
} Tree;

/* Groups of labels that are kept or given up together. The cgroup's are always kept. */
typedef enum Detail {
        DETAIL_PROGRAM = 1 << 0, /* comm, exe, uid */
        DETAIL_PROCESS = 1 << 1, /* pid, nspid, started */
        DETAIL_THREAD = 1 << 2,
        DETAIL_NAMESPACES = 1 << 3,
        DETAIL_CPU = 1 << 4,
        DETAIL_ALL = (1 << 5) - 1,
} Detail;

/* Who samples of one event belong to. */
typedef struct Task {
        NameId event, cgroup, program, thread, namespaces;
        uint32_t pid, nspid;
        uint32_t missing; /* Detail that was given up. Its fields are 0. */
        nsec_t started;
} Task;

static inline void task_forget(Task *task, Detail detail) {
        task->missing |= detail;
        if (detail & DETAIL_PROGRAM)
                task->program = 0;
        if (detail & DETAIL_PROCESS)
                task->started = task->pid = task->nspid = 0;
        if (detail & DETAIL_THREAD)
                task->thread = 0;
        if (detail & DETAIL_NAMESPACES)
                task->namespaces = 0;
}

/* Samples that are alike, in the interval that starts at time. */
typedef struct Row {
        Second time;
        uint32_t task, stack, cpu;
        uint32_t samples, kernel_samples;
        uint64_t value;
} Row;

#define ROW_KEY_SIZE offsetof(Row, samples)

typedef enum CellKind {
        CELL_COVERAGE,
        CELL_COUNTER,
        CELL_USAGE,
        CELL_KIND_COUNT,
} CellKind;

/* Bits of Cell.flags. */
enum {
        COUNTER_ESTIMATED = 1 << 0,

        USAGE_HAS_LIMIT = 1 << 0,
        USAGE_HAS_THROTTLED = 1 << 1,
        USAGE_HAS_PRESSURE = 1 << 2,
};

/* Figures other than samples, for the interval that starts at time. */
typedef struct Cell {
        uint32_t kind;
        NameId event;  /* or the counter; 0 for usage */
        NameId cgroup; /* 0 for the host */
        uint32_t cpu;
        uint32_t flags;
        Second time;
        union {
                uint64_t figures[4];
                struct {
                        uint64_t covered, lost;
                };
                struct {
                        uint64_t raw, value, enabled, running;
                };
                struct {
                        uint64_t limit_millicores, throttled, pressure;
                };
        };
} Cell;

#define CELL_KEY_SIZE offsetof(Cell, figures)

typedef VECTOR(Location) Locations;
typedef VECTOR(Node) Nodes;
typedef VECTOR(Task) Tasks;
typedef VECTOR(Row) Rows;
typedef VECTOR(Cell) Cells;
DEFINE_VECTOR_CLEANUP(Locations)
DEFINE_VECTOR_CLEANUP(Tasks)
DEFINE_VECTOR_CLEANUP(Rows)
DEFINE_VECTOR_CLEANUP(Cells)
