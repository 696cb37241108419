/* What CPython's capture program and its reader agree on. */
#pragma once

#include <linux/types.h>

/* Where one release keeps what is read. They are the same on x86-64 and arm64. */
typedef struct PythonLayout {
        __u32 minor;

        /* From 3.13 on, _PyRuntime opens with a table of offsets, and these three are places in that. */
        __u32 has_offset_table;
        __u32 first_interpreter, next_interpreter, first_thread;

        __u32 next_thread, thread_id;
        __u32 thread_frame; /* where there are C frames, the innermost of those */

        /* Up to 3.12, each call of the evaluation loop keeps a _PyCFrame on the C stack. */
        __u32 has_c_frames, c_frame_current, c_frame_previous;

        __u32 frame_code, frame_previous, frame_instruction, frame_owner;

        __u32 code_first_line, code_file, code_name, code_lines, code_first_traceable, code_instructions;
        __u32 ascii_size, compact_size; /* of the headers of strings */
} PythonLayout;

/* These are the same in all releases. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_TYPE_BASIC_SIZE 32 /* and then the size of an item */
#define PYTHON_BYTES_SIZE 16
#define PYTHON_BYTES_DATA 32
#define PYTHON_STRING_LENGTH 16
#define PYTHON_STRING_STATE 32
#define PYTHON_STRING_WIDTH(state) ((state) >> 2 & 7)
#define PYTHON_STRING_COMPACT 0x20
#define PYTHON_STRING_ASCII 0x40
#define PYTHON_OWNED_BY_GENERATOR 1
#define PYTHON_OWNED_BY_C_STACK 3
#define PYTHON_INSTRUCTION_SIZE 2

typedef struct PythonParameters {
        __u64 runtime; /* the address of _PyRuntime in the file */
        PythonLayout layout;
} PythonParameters;

/* A capture is a row of records, from the innermost frame outwards. Each text comes before its first use. */
enum {
        PYTHON_RECORD_TEXT, /* followed by its characters, up to a multiple of 8 bytes */
        PYTHON_RECORD_FRAME,
        PYTHON_RECORD_ENTRY,    /* the frames since the last such record ran in one call of the loop */
        PYTHON_RECORD_TOO_DEEP, /* there are more frames than fit */
        PYTHON_RECORD_BROKEN,   /* the next frame could not be read */
};

#define PYTHON_TEXT_SIZE_MAX 1024
#define PYTHON_NO_TEXT 0xffff
#define PYTHON_LINE_MAX 0xffffff

typedef union PythonRecord {
        __u64 bits;
        __u8 type;
        struct {
                __u8 type, width; /* of a character, in bytes */
                __u16 size;
        } text;
        struct {
                __u32 type : 8, line : 24;
                __u16 name, file; /* where their records are */
        } frame;
        struct {
                __u64 type : 8, address : 56; /* within that call's frame on the C stack */
        } entry;
} PythonRecord;
