/* Finds the line of an instruction in a code object's co_linetable.
 *
 * The table has an entry for each run of instructions. Only an entry's first byte has its top bit set, and
 * that byte holds a form and the length of the run. Some forms go on with the change of line: a number in
 * groups of 6 bits, least first, whose lowest bit is its sign. */
#pragma once

#include "daemon/runtimes/python/abi.h"

#define LINES_CHUNK_SIZE 256

enum {
        FORM_ONE_LINE = 10, /* to 12, for a change of 0 to 2. The forms below stay on the line. */
        FORM_NO_COLUMNS = 13,
        FORM_LONG = 14,
        FORM_NO_LINE = 15,
};

typedef struct LineSearch {
        __u64 table, size;
        __s64 ahead; /* instructions between the end of the current run and the one that is sought */
        __s64 line;
        __u32 number, shift, in_number;
        __u32 n_read, has_line, failed;
        __u8 chunk[LINES_CHUNK_SIZE];
} LineSearch;

/* For bpf_loop(), once a byte. */
static long line_search_step(__u64 index, void *context) {
        LineSearch *search = *(LineSearch **) context;
        __u32 place = search->n_read++;

        if (place % LINES_CHUNK_SIZE == 0) {
                __u64 size = search->size - place;

                if (size > LINES_CHUNK_SIZE)
                        size = LINES_CHUNK_SIZE;
                search->failed =
                        bpf_probe_read_user(search->chunk, size, (void *) (search->table + place)) != 0;
                if (search->failed)
                        return 1;
        }

        __u32 byte = search->chunk[place % LINES_CHUNK_SIZE];
        if (byte & 0x80) {
                __u32 form = byte >> 3 & 15;

                search->ahead -= (byte & 7) + 1;
                search->has_line = form != FORM_NO_LINE;
                search->in_number = form == FORM_NO_COLUMNS || form == FORM_LONG;
                search->number = search->shift = 0;
                if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
                        search->line += form - FORM_ONE_LINE;
        } else if (search->in_number) {
                search->number |= (byte & 0x3f) << (search->shift & 31);
                search->shift += 6;
                search->in_number = byte & 0x40;
                if (!search->in_number)
                        search->line +=
                                search->number & 1 ? -(__s64) (search->number >> 1) : search->number >> 1;
        }
        return search->ahead < 0 && !search->in_number;
}

/* Reads at most *budget bytes, and takes those from it. Returns 0 for an instruction that has no line, and
 * -1 if the answer was not found. */
static __always_inline __s64
line_search(LineSearch *search, __u64 bytes, __s32 first_line, __u64 instruction, __u32 *budget) {
        if (bpf_probe_read_user(&search->size, sizeof(search->size), (void *) (bytes + PYTHON_BYTES_SIZE)) !=
            0)
                return -1;

        search->table = bytes + PYTHON_BYTES_DATA;
        search->ahead = (__s64) instruction;
        search->line = first_line;
        search->n_read = search->in_number = search->failed = 0;
        bpf_loop(search->size < *budget ? search->size : *budget, line_search_step, &search, 0);
        *budget -= search->n_read;

        if (search->failed || search->ahead >= 0 || search->in_number)
                return -1;
        return search->has_line && search->line > 0 && search->line <= PYTHON_LINE_MAX ? search->line : 0;
}
