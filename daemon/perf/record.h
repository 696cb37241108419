/* The kernel's records, decoded. Pointers lead into the record itself. */
#pragma once

#include <linux/perf_event.h>

#include "arch/arch.h"
#include "common/clock.h"
#include "daemon/perf/capture-abi.h"
#include "daemon/sample/sample.h"

/* Every event is opened with these and sample_id_all, so that the time is at a known place in any record. */
#define RECORD_SAMPLE_BASE (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

/* What read() gives for a stream's event, and PERF_SAMPLE_READ too: the count, then the time enabled. */
#define RECORD_READ_FORMAT PERF_FORMAT_TOTAL_TIME_ENABLED

static inline size_t record_time_offset(const struct perf_event_header *header) {
        return header->type == PERF_RECORD_SAMPLE ? 24 : header->size - 16u;
}

typedef struct CallChain {
        const uint64_t *addresses; /* innermost first */
        size_t length;
} CallChain;

/* A copy of part of a thread's stack, wherever it came from. */
typedef struct StackView {
        uint64_t address;
        const uint8_t *bytes;
        size_t size;
} StackView;

/* What the stack copier saw of the task at the very moment of the sample. */
typedef struct TaskHints {
        bool known;
        uint32_t uid, nspid;
        nsec_t started;     /* of the process, on CLOCK_BOOTTIME */
        uint64_t cgroup_id; /* in the v2 hierarchy */
        CaptureKeys keys;
} TaskHints;

/* What a runtime's capture program saw at that moment, and which runtime it took the process to have. */
typedef struct Capture {
        const uint8_t *bytes;
        size_t size;
        uint64_t file, bias;
} Capture;

typedef struct SampleRecord {
        uint64_t event_id;
        uint64_t count;     /* of the event on this CPU, this hit included; 0 unless asked for */
        uint64_t cgroup_id; /* in the hierarchy of the perf_event controller; 0 unless asked for */
        bool in_kernel;
        CallChain kernel, user;
        Registers registers;
        StackView stack;
        TaskHints hints;
        Capture capture;
} SampleRecord;

typedef struct MmapRecord {
        uint64_t start, end, offset;
        uint64_t dev, inode;
        const char *path;
} MmapRecord;

typedef struct Record {
        uint32_t type; /* PERF_RECORD_… */
        uint32_t cpu;
        nsec_t time; /* on CLOCK_MONOTONIC */
        uint32_t pid, tid;
        union {
                SampleRecord sample;
                MmapRecord mmap;
                struct {
                        const char *name;
                        bool exec;
                } comm;
                struct {
                        uint32_t pid, tid;
                } parent;
                Identity namespaces[NAMESPACE_KIND_COUNT];
                struct {
                        uint64_t id;
                        const char *path;
                } cgroup;
                struct {
                        uint64_t address, size;
                        const char *name;
                        bool removed;
                } ksymbol;
                uint64_t n_lost;
        };
} Record;

/* Fills in all but the cpu. A record of another type gets only its type and time. Returns -EBADMSG if the
 * record is not what sample_type makes it. */
int record_decode(const struct perf_event_header *header, uint64_t sample_type, Record *ret);
