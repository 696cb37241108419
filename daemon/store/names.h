/* Names: the text that records refer to, each a short run of bytes that is stored once.
 *
 * Encoders replace the buffer's contents. Decoders set only the fields that their kind of name holds, point
 * into the bytes, and return false for bytes that are not such a name. */
#pragma once

#include "daemon/sample/sample.h"
#include "daemon/store/varint.h"

/* A longer string is cut, and ends in an ellipsis. */
#define NAME_STRING_MAX 4096

typedef enum NameKind {
        NAME_EVENT = 1,
        NAME_FUNCTION,
        NAME_MODULE,
        NAME_CGROUP,
        NAME_PROGRAM,
        NAME_THREAD,
        NAME_NAMESPACES,
} NameKind;

/* A counter is an event with no unit. */
void name_encode_event(Bytes *out, const char *name, const char *unit);
bool name_decode_event(Span name, const char **ret_name, const char **ret_unit);

/* kind is NAME_FUNCTION or NAME_MODULE. Neither holds the line. */
void name_encode_frame(Bytes *out, NameKind kind, const Frame *frame);
bool name_decode_frame(Span name, NameKind kind, Frame *frame);

/* The same for one function in all files of one base name, but for this bit. Never 0. */
#define FUNCTION_IS_PLUMBING UINT64_C(1)
uint64_t frame_function_key(const Frame *frame);

void name_encode_cgroup(Bytes *out, const CgroupLabels *cgroup);
bool name_decode_cgroup(Span name, CgroupLabels *cgroup);

/* kind is NAME_PROGRAM, NAME_THREAD or NAME_NAMESPACES. None holds a pid. */
void name_encode_task(Bytes *out, NameKind kind, const TaskLabels *task);
bool name_decode_task(Span name, NameKind kind, TaskLabels *task);
