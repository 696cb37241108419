/* Stands in for the perf events of a host with many CPUs. The linker sends the collector's calls here. */
#pragma once

#include "daemon/perf/event.h"
#include "daemon/perf/record.h"

/* Above any pid of the real machine. */
#define FIRST_PID 5000000u

typedef struct FakeEvent FakeEvent;

struct FakeEvent {
        struct perf_event_attr attr;
        int fd;
        nsec_t opened;
        _Atomic uint64_t period;
        FakeEvent *output, *next_in_group;

        struct perf_event_mmap_page *control;
        uint64_t size, unannounced;
};

typedef struct FakeCpu {
        FakeEvent *tasks, *timer;
        GPtrArray *counters;
} FakeCpu;

/* From here on, events are opened on these CPUs and not on the machine's. */
FakeCpu *kernel_pretend(unsigned n_cpus);

/* Hits a second. */
double event_rate(const FakeEvent *event);

/* Writes a record of that many words, whose first is left for the header. Returns false if it has no room.
 */
bool event_write(FakeEvent *event, uint32_t type, uint16_t misc, uint64_t *words, size_t n_words);
/* Accounts for a copy of a stack, and wakes the collector when the real ring of copies would. */
void kernel_add_copy(FakeEvent *timer, size_t size);

/* The host supplies this: what the BPF program would have copied. */
void host_complete_sample(Record *record);
