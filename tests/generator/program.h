/* Synthetic programs: call graphs that stacks are drawn from. */
#pragma once

#include "daemon/sample/sample.h"

#define PROGRAM_DEPTH_MAX 1024

typedef struct Random {
        uint64_t state;
} Random;

static inline uint64_t scramble(uint64_t x) {
        x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
        return x ^ x >> 31;
}

static inline uint64_t random_next(Random *random) {
        return scramble(random->state += UINT64_C(0x9e3779b97f4a7c15));
}

/* In [0, 1). */
static inline double random_unit(Random *random) {
        return (double) (random_next(random) >> 11) * 0x1p-53;
}

typedef struct Shape {
        const char *name, *file;
        unsigned n_functions;
        unsigned name_words; /* in a function's name */
        unsigned trunk;      /* outer frames that every stack has */
        unsigned depth;      /* mean number of frames below those */
        double turn;         /* chance that a call is not to the caller's favourite */
        double in_kernel;

        unsigned n_processes, n_threads;
        unsigned samples_per_process; /* mean; 0 if processes last */
} Shape;

typedef enum ShapeKind {
        SHAPE_CACHE,
        SHAPE_WEB,
        SHAPE_BUILD,
        SHAPE_ARCHIVE,
        SHAPE_KERNEL,
} ShapeKind;

extern const Shape shapes[];

typedef struct Program Program;

/* Builds of one shape share the functions' names, but call them differently. */
Program *program_new(ShapeKind kind, uint64_t build);
void program_free(Program *program);

/* Writes a stack that ends just before `end`, innermost first, and returns its start. */
const Frame **program_draw(Program *program, Random *random, const Frame **end);
