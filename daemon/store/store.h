/* The store's writing side. Only the collector's thread calls these, and none of them waits for a query or a
 * disk. Arguments are copied where they are kept. */
#pragma once

#include "common/error.h"
#include "daemon/config/config.h"
#include "daemon/sample/sample.h"

typedef struct Store Store;

/* The event that every store starts with: "cpu", in nanoseconds. */
#define EVENT_CPU 0u

/* Fails only where perfd must not start. Without a usable disk the store works from memory. */
int store_open(const Config *config, Store **ret, Error *error);
/* Writes out what is left. No query may be running. */
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

void store_reload(Store *store, const Config *config);

/* The number for Sample.event. The same name gives the same number. unit is "nanoseconds" or "count". */
unsigned store_add_event(Store *store, const char *name, const char *unit);

/* Samples come roughly in time order: one that waited for its names can be 10 s late. */
void store_add_sample(Store *store, const Sample *sample);
/* For a sample that may follow. It can use the stack directly after store_has_stack() has returned true. */
StoredStack store_add_stack(Store *store, const Sample *sample);
bool store_has_stack(Store *store, StoredStack stack);
void store_add_lost(Store *store, unsigned event, nsec_t time, uint64_t n);
void store_add_counter(Store *store, const CounterReading *reading);
void store_add_usage(Store *store, const CgroupUsage *usage);

/* The event was being sampled throughout [from, until). Calls follow on from each other, but for a stepped
 * clock or a suspend. */
void store_add_coverage(Store *store, unsigned event, nsec_t from, nsec_t until);

/* Shows queries all that was added since the last call. Called up to about 50 times a second. */
void store_publish(Store *store);

/* Whoever feeds the store, and may be holding some of it back. */
typedef struct StoreSource {
        /* On a reader's thread. Returns once that has been published, or after a moment. */
        void (*catch_up)(void *userdata, bool with_counters);
        void *userdata;
} StoreSource;

/* No query may be running. */
void store_set_source(Store *store, StoreSource source);

/* store_open() for a host with that many CPUs, which is what the store's memory grows with. */
int store_open_sized(const Config *config, unsigned n_cpus, Store **ret, Error *error);

/* Publishes, then waits until the writer has journaled, sealed, rolled up and expired all that is due. For
 * programs that feed a store faster than time passes. */
void store_settle(Store *store);
