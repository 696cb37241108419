/* From CPython's Include/cpython/ and Include/internal/. tests/workloads/runtimes/python/layout.c holds them
 * against the headers of each release. */

#include <stddef.h>

#include "daemon/runtimes/python/layouts.h"

/* From the first release candidate on, the layouts are frozen. */
#define LEVEL_CANDIDATE 0xc

static const PythonLayout layouts[] = {
        {
                .minor = 11,
                .first_interpreter = 40,
                .next_interpreter = 0,
                .first_thread = 16,
                .next_thread = 8,
                .thread_id = 152,
                .thread_frame = 56,
                .has_c_frames = 1,
                .c_frame_current = 8,
                .c_frame_previous = 16,
                .frame_code = 32,
                .frame_previous = 48,
                .frame_instruction = 56,
                .frame_owner = 69,
                .code_first_line = 72,
                .code_file = 112,
                .code_name = 128,
                .code_lines = 136,
                .code_first_traceable = 168,
                .code_instructions = 184,
                .ascii_size = 48,
                .compact_size = 72,
        },
        {
                .minor = 12,
                .first_interpreter = 40,
                .next_interpreter = 0,
                .first_thread = 72,
                .next_thread = 8,
                .thread_id = 136,
                .thread_frame = 56,
                .has_c_frames = 1,
                .c_frame_current = 0,
                .c_frame_previous = 8,
                .frame_code = 0,
                .frame_previous = 8,
                .frame_instruction = 56,
                .frame_owner = 70,
                .code_first_line = 68,
                .code_file = 112,
                .code_name = 128,
                .code_lines = 136,
                .code_first_traceable = 176,
                .code_instructions = 192,
                .ascii_size = 40,
                .compact_size = 56,
        },
        {
                .minor = 13,
                .has_offset_table = 1,
                .first_interpreter = 40,
                .next_interpreter = 64,
                .first_thread = 72,
                .next_thread = 8,
                .thread_id = 152,
                .thread_frame = 72,
                .frame_code = 0,
                .frame_previous = 8,
                .frame_instruction = 56,
                .frame_owner = 70,
                .code_first_line = 68,
                .code_file = 112,
                .code_name = 128,
                .code_lines = 136,
                .code_first_traceable = 184,
                .code_instructions = 200,
                .ascii_size = 40,
                .compact_size = 56,
        },
};

const PythonLayout *python_layout_of(unsigned long version) {
        if (version >> 24 != 3 || ((version >> 8 & 0xff) == 0 && (version >> 4 & 0xf) < LEVEL_CANDIDATE))
                return NULL;

        for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++)
                if (layouts[i].minor == (version >> 16 & 0xff))
                        return &layouts[i];
        return NULL;
}
