/* Reads a capture of CPython's frames. A process can put any characters and numbers in it. */
#pragma once

#include "daemon/perf/record.h"
#include "daemon/runtimes/python/abi.h"

/* The first record from *place on that is not a text, or NULL at the end. Moves *place past it. */
const PythonRecord *python_record_next(const Capture *capture, size_t *place);

/* Of all that the frame's name, file and line depend on. */
uint64_t python_frame_key(const Capture *capture, const PythonRecord *frame);

/* The text at that place as UTF-8, for g_free(). NULL if there is none, or it is empty. */
char *python_text(const Capture *capture, size_t place);
