/* What is known about the functions and the optimised code of one process, and the reading of the rest. */
#pragma once

#include "daemon/runtimes/runtime.h"
#include "daemon/runtimes/v8/capture-abi.h"

static inline const V8Layout *v8_layout_of(const RuntimeProcess *process) {
        return (const V8Layout *) process->file->parameters;
}

/* What a walk keeps from frame to frame. */
typedef struct V8Progress {
        uint64_t first_sp;
        uint64_t next_sighting;
        uint64_t n_unnamed, n_inlining_lost;
} V8Progress;

static inline V8Progress *v8_progress(RuntimeWalk *walk) {
        return (V8Progress *) walk->scratch;
}

/* Appends a function, after those that are inlined into it at an address, which may be 0. Returns false if
 * the sample should wait for a read. */
bool v8_append_function(RuntimeWalk *walk, const V8Sighting *sighting, uint64_t address);
/* For a JavaScript frame whose function is not known. */
void v8_append_unknown(RuntimeWalk *walk);
/* A frame that has a word in brackets for a name. The word is a literal. */
void v8_append_label(RuntimeWalk *walk, const char *label);

/* As in RuntimeModule. */
void v8_open_process(RuntimeProcess *process);
void v8_close_process(RuntimeProcess *process);
size_t v8_sweep(RuntimeProcess *process, nsec_t now);
void v8_end_walk(RuntimeWalk *walk);
void *v8_prepare_read(RuntimeProcess *process);
void v8_read_batch(void *p, Target *target);
void v8_finish_read(RuntimeProcess *process, void *p, bool valid, nsec_t began);
