/* Takes a sample from its record to the store: attribute, unwind, name. A sample that needs something which
 * is still being read is parked, and tried again. */
#pragma once

#include "daemon/runtimes/runtimes.h"
#include "daemon/store/store.h"
#include "daemon/symbols/kernel.h"
#include "daemon/symbols/symbols.h"
#include "daemon/tasks/tasks.h"

typedef struct Stages {
        Tasks *tasks;
        Cgroups *cgroups;
        Kernel *kernel;
        Symbols *symbols;
        Runtimes *runtimes;
        Store *store;
} Stages;

typedef struct Pipeline Pipeline;

Pipeline *pipeline_new(const Stages *stages);
/* Stores what is parked, as far as it is known. */
void pipeline_free(Pipeline *pipeline);

/* Precedes each batch of calls. */
void pipeline_set_time(Pipeline *pipeline, nsec_t now);

void pipeline_add(Pipeline *pipeline, const Record *record, unsigned event, uint64_t value);

/* Gets a sample in place of the store, once, now or later. It is NULL if the config leaves its cgroup out.
 */
typedef void (*SampleSink)(void *userdata, const Sample *sample);

/* Attributes and names a record of any age, as far as its process is still known. */
void pipeline_describe(Pipeline *pipeline, const Record *record, SampleSink sink, void *userdata);

/* Tries the parked samples again. */
void pipeline_resume(Pipeline *pipeline);
bool pipeline_is_empty(const Pipeline *pipeline);
