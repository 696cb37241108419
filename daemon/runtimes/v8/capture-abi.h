/* What the BPF program that looks at JavaScript frames and the daemon agree on. */
#pragma once

#include <linux/types.h>

/* Where one build of V8 keeps things. Offsets are in bytes from the start of an object. */
typedef struct V8Layout {
        __u16 function_type, shared_type, script_type, scope_type, debug_info_type;
        __u16 code_type, instructions_type; /* the same, where instructions are part of their Code object */
        __u16 function_shared, function_code; /* the latter 0 where only a table of the isolate has it */
        __u16 shared_shift;                   /* of a SharedFunctionInfo's fields, since V8 12 */
        __u16 deopt_shift;                    /* of the later items of DeoptimizationData, likewise */
        __u16 wraps_shared;                   /* in DeoptimizationData */
        __u16 position_flag_bits;             /* beside each offset in a table of positions */
        __u16 scope_flags, scope_locals;
        __u16 scope_position; /* 0 where it follows the names */
        __u16 function_scope, module_scope;
        __u16 code_flags, code_size, code_start, code_deopt_data, code_positions;
        __u16 instructions_header;
        __u16 page_metadata; /* 0 where that is in the page itself */
        __u16 page_flags, page_executable_bit, has_flags_in_metadata, area_start, area_end;
        __u16 baseline_kind;        /* later kinds of code are optimised */
        __u16 module_scope_padding; /* words before the locals of a module's scope */
        __u16 entry_frame, construct_entry_frame, wasm_frame, regexp_frame; /* markers; 0 for none */
} V8Layout;

/* Tells a function from all others of its isolate, wherever the garbage collector has put it. */
typedef struct V8Identity {
        __u32 script_id, source_length, literal_id; /* 0 for a function that is built in */
        __u32 name_hash;                            /* only where the script gives it no number of its own */
} V8Identity;

/* Compiled code. Only optimised code has an id, and no id is used twice in an isolate. */
typedef struct V8Code {
        __u64 start;
        __u32 size;
        __u32 optimization_id;
} V8Code;

#define V8_NO_FRAME 0xffffffff

/* A place where a function seemed to be running. A capture is an array of these, in the order of their
 * links. Some are leftovers, which no walk of the stack meets. */
typedef struct V8Sighting {
        __u32 link;  /* the word that points at the frame, counted in bytes from sp */
        __u32 frame; /* likewise; V8_NO_FRAME for optimised code that was interrupted */
        __u64 shared;
        V8Identity identity;
        V8Code code; /* zero unless it is optimised */
} V8Sighting;
