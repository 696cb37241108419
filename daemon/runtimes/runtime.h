/* What a language runtime's module gives, and what it can call. The modules are listed in table.c.
 *
 * A module has state for each file that holds its runtime, and for each process that maps such a file. All
 * of it belongs to the collector's thread, and only RuntimeModule.read runs elsewhere. */
#pragma once

#include "common/error.h"
#include "daemon/perf/capture-abi.h"
#include "daemon/perf/object.h"
#include "daemon/runtimes/target.h"
#include "daemon/symbols/exports.h"
#include "daemon/symbols/symbols.h"
#include "daemon/unwind/unwind.h"

typedef struct RuntimeModule RuntimeModule;

/* One version of one binary. */
typedef struct RuntimeFile {
        const RuntimeModule *module;
        const Exports *exports;
        void *state;                                   /* the module's */
        uint64_t parameters[CAPTURE_PARAMETERS_WORDS]; /* for its capture program */
        bool is_plumbing; /* all of it, so that its inlined calls and lines are not worth their cost */
} RuntimeFile;

/* One program run by one process. After a fork or an exec there is a new one, with fresh state. */
typedef struct RuntimeProcess {
        const RuntimeFile *file;
        uint64_t bias; /* added to an address in the file, gives that in the process */
        void *state;   /* the module's */
        /* The file's, unless the module learns them from the process. There is no capture while it is NULL.
         */
        const uint64_t *parameters;
        bool reading;       /* a read is wanted or under way */
        bool was_surprised; /* set by finish_read() if something that it had read earlier has changed */
        bool is_gone;       /* it has exited or may not be read, so what is not known by now never will be */
} RuntimeProcess;

/* One attempt at one sample. */
typedef struct RuntimeWalk {
        RuntimeProcess *process;
        nsec_t time, now; /* of the sample and of the attempt, on CLOCK_MONOTONIC */
        bool may_wait;    /* false at the last attempt */
        bool crowded;     /* many samples are waiting, so none should without need */
        Capture capture;  /* aligned to 8 bytes; empty if there is none */
        const AddressSpace *space;

        Unwinder *unwinder;     /* at the current frame */
        const Mapping *mapping; /* of its code; NULL if there is none */
        bool in_file;           /* that code is in the runtime's own file */
        bool must_wait;         /* as RUNTIME_PENDING, but the walk goes on, to find all that it needs */
        bool must_confirm;      /* the frames are right, unless the read that is wanted brings a surprise */
        uint64_t scratch[8];    /* the module's; zero at first */

        struct Stack *stack;
        size_t run_start;
} RuntimeWalk;

typedef enum RuntimeStep {
        RUNTIME_DECLINED, /* The frame is named and unwound as in any process, by perf map if need be. */
        RUNTIME_PLUMBING, /* The same, but it is hidden by default. */
        RUNTIME_STEPPED,  /* The module has named the frame, and moved the unwinder to its caller. */
        RUNTIME_PENDING, /* The sample is tried again after the read. At the last attempt, it is declined. */
        /* The walk ends here, after the frames that were appended. */
        RUNTIME_COMPLETE,
        RUNTIME_BEYOND_COPY,
        RUNTIME_STUCK,
        RUNTIME_TOO_DEEP,
} RuntimeStep;

/* Only name, symbols, open_file and step are required. */
struct RuntimeModule {
        const char *name; /* in /status */
        /* To look up; ends with NULL. A file that defines the first holds the runtime. PREFIX* matches many.
         */
        const char *const *symbols;
        const BpfObject *capture;     /* see daemon/perf/capture.bpf.h */
        const char *optional_capture; /* its name in /status, if the runtime's frames are found without it */

        /* Fails for a version that is not known, and says which it is. */
        int (*open_file)(RuntimeFile *file, Error *error);
        void (*close_file)(RuntimeFile *file);
        void (*open_process)(RuntimeProcess *process);
        void (*close_process)(RuntimeProcess *process); /* never during a read */
        /* Every few seconds. Returns the bytes in use; past a bound, the longest idle processes are
         * closed. */
        size_t (*sweep)(RuntimeProcess *process, nsec_t now);

        /* Before each user frame, from the innermost outwards. It may append frames whatever it returns. */
        RuntimeStep (*step)(RuntimeWalk *walk);
        /* After the last frame, unless the sample waits. */
        void (*end)(RuntimeWalk *walk);

        /* A read, after runtime_want_read(). A process has one at a time. prepare_read() makes a batch of
         * what has been wanted so far. read() runs on a helper thread, and touches only the batch and the
         * target. finish_read() frees the batch. It must ignore what was read unless `valid`, since the
         * bytes may be another program's, or read() may not have run. began is a time before the first byte
         * was read. */
        void *(*prepare_read)(RuntimeProcess *process);
        void (*read)(void *batch, Target *target);
        void (*finish_read)(RuntimeProcess *process, void *batch, bool valid, nsec_t began);
};

/* Ends with NULL. */
extern const RuntimeModule *const runtime_modules[];

/* Has a read start after this batch of samples, or after the read that is under way. Returns false if none
 * will, because the process is gone. */
bool runtime_want_read(RuntimeProcess *process);

/* For a version that shows only at run time. The process gets native frames, and /status gives the reason.
 */
void runtime_reject(RuntimeProcess *process, const char *reason);

/* Adds a frame at the outer end. It must be sealed, and last until the next walk or sweep. A stack that is
 * full ends there by itself. */
void runtime_append(RuntimeWalk *walk, const Frame *frame);

/* What the current frame would be in any process. Fails if that is not known yet: a frame that is then
 * declined is waited for. */
bool runtime_find_code(RuntimeWalk *walk, Code *ret);
/* Adds that code's frames, as plumbing. */
void runtime_append_hidden(RuntimeWalk *walk, const Code *code);

/* A sealed copy of a frame whose strings came out of a process: they are cut to length and made valid UTF-8.
 * For g_free(). Safe on any thread. */
Frame *runtime_frame_new(const Frame *untrusted);

/* A bounded cache of such frames, which all modules share. The key, from key_of_bytes(), must cover all that
 * the frame depends on. What they return lasts for the walk. */
const Frame *runtime_frame_find(RuntimeWalk *walk, uint64_t key);
const Frame *runtime_frame_keep(RuntimeWalk *walk, uint64_t key, const Frame *untrusted);
/* A short cut to a few of its frames. If there is none under the key, returns false, and the frames that are
 * appended until runtime_run_keep() make one. */
bool runtime_run_repeat(RuntimeWalk *walk, uint64_t key);
void runtime_run_keep(RuntimeWalk *walk, uint64_t key);
/* The same cache, outside a walk. */
bool runtime_frame_is_kept(RuntimeProcess *process, uint64_t key);
void runtime_frame_store(RuntimeProcess *process, uint64_t key, const Frame *untrusted);
