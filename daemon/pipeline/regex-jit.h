/* PCRE2 compiles patterns into code that has neither unwind rules nor a frame pointer. It is entered from
 * one function only, so its return address can be sought on the stack and then put to the test. */
#pragma once

#include "daemon/perf/record.h"
#include "daemon/sample/sample.h"
#include "daemon/tasks/mappings.h"

#define REGEX_JIT_CANDIDATES_MAX 4

/* For a sample in anonymous code, the places on its stack that point into PCRE2, nearest first. Returns how
 * many there are. */
size_t regex_jit_find_returns(const SampleRecord *sample,
                              const Mappings *mappings,
                              uint64_t ret[static REGEX_JIT_CANDIDATES_MAX]);

/* Whether a stack goes through PCRE2's way into its compiled code. */
bool regex_jit_is_entered(const Frame *const *frames, size_t n_frames);
