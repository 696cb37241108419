/* What the stack copier, the capture programs and their reader agree on. */
#pragma once

#include <linux/types.h>

#include "arch-registers.h"

#define CAPTURE_PROGRAMS_MAX 8
#define CAPTURE_PARAMETERS_WORDS 27
#define CAPTURE_SIZE_MAX 28672
#define CAPTURE_TARGETS 1024

/* A process is looked up under each of its keys in turn. No key holds a pid alone, so none outlives an exec.
 */
enum {
        CAPTURE_KEY_PROCESS,
        CAPTURE_KEY_FAMILY,  /* the layout of its memory, which a fork inherits */
        CAPTURE_KEY_PROGRAM, /* its executable, which serves from the first sample of the next run */
        CAPTURE_KEY_COUNT,
};

typedef struct CaptureKeys {
        __u64 values[CAPTURE_KEY_COUNT];
} CaptureKeys;

/* Lies in the slot of its key modulo CAPTURE_TARGETS, until another takes that. */
typedef struct CaptureTarget {
        __u64 key;
        __u64 file; /* stands for the program and its parameters */
        __u64 bias; /* of the file that holds the runtime */
        /* Under CAPTURE_KEY_PROGRAM the bias is found afresh, from this address in the file: that of its
         * code if it is the executable, and else that of its dynamic section. */
        __u64 anchor;
        __u32 is_executable;
        __u32 program;
        __u64 parameters[CAPTURE_PARAMETERS_WORDS];
} CaptureTarget;

/* What the copier leaves for a capture program. */
typedef struct CaptureInput {
        CaptureTarget target;
        __u64 time;
        __u64 pc, sp, fp;
        __u64 registers[ARCH_REGISTER_COUNT]; /* by DWARF number */
        __u64 stack_top;                      /* 0 if not known */
        __u64 thread_pointer;
} CaptureInput;

/* Every record in the ring opens with this. A capture follows the copy that has the same time. */
typedef struct CopyHeader {
        __u64 time;
        __u32 cpu;
        __u32 is_capture;
} CopyHeader;

typedef struct CaptureHeader {
        CopyHeader header;
        __u64 file, bias;
        __u64 size; /* of the bytes that follow */
} CaptureHeader;
