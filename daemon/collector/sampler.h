/* The CPU profile's own event: a timer on each CPU. */
#pragma once

#include "daemon/pipeline/pipeline.h"

typedef struct Sampler Sampler;

int sampler_new(const Config *config,
                StreamSet *streams,
                Pipeline *pipeline,
                Store *store,
                Sampler **ret,
                Error *error);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

/* Whether it would be set up the same way under this config. */
bool sampler_matches(const Sampler *sampler, const Config *config);

/* The end of its last drain, or before that its start. */
nsec_t sampler_covered_until(const Sampler *sampler);

/* What the rings are sized for. */
nsec_t sampler_drain_interval(const Sampler *sampler, bool is_calm);

/* Around each drain. */
void sampler_begin(Sampler *sampler);
void sampler_end(Sampler *sampler, nsec_t until);

/* NULL where stacks are copied without BPF. */
Copier *sampler_copier(const Sampler *sampler);
