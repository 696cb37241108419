/* One stretch of time as the bodies of Push calls, within the limits that Pyroscope has by default. */
#pragma once

#include "daemon/query/query.h"

typedef struct Batch {
        nsec_t from, until; /* as the store had it: in history, maybe wider than was asked */
        nsec_t resolution;
        uint64_t n_samples;
        bool lacks_history;
        GPtrArray *bodies; /* of GBytes */
} Batch;

/* A series for each set of values of the labels, which must be sorted and hold service_name. */
int batch_build(Store *store, nsec_t from, nsec_t until, char **labels, Batch **ret, Error *error);
void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* Of the whole host, or 0 if the store cannot tell. */
uint64_t store_count_samples(Store *store, nsec_t from, nsec_t until);
