/* A synthetic host that feeds a store. The same model gives the same samples.
 *
 * Containers are named KIND-N, as in cache-0, and run one of four kinds of program in turn: cache, web,
 * build and archive, whose stacks are as varied as those of redis, python3, g++ and xz. A few samples go to
 * a systemd unit and to kernel threads. */
#pragma once

#include "daemon/store/store.h"

typedef struct HostModel {
        uint64_t seed;
        unsigned n_cpus;
        double busy_cpus;
        unsigned frequency;
        unsigned n_containers;
} HostModel;

#define HOST_MODEL_SMALL                                                                                    \
        ((HostModel) { .seed = 1, .n_cpus = 4, .busy_cpus = 2, .frequency = 49, .n_containers = 8 })

typedef struct Generator Generator;

Generator *generator_new(HostModel model);
void generator_free(Generator *generator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Generator, generator_free)

/* Sees all that the store is given. Any member may be NULL. A sample's frames and cgroup last as long as the
 * generator; its list of frames and its task do not. */
typedef struct Observer {
        void (*sample)(void *userdata, const Sample *sample);
        void (*counter)(void *userdata, const CounterReading *reading);
        void (*usage)(void *userdata, const CgroupUsage *usage);
        void *userdata;
} Observer;

void generator_observe(Generator *generator, Observer observer);

/* Adds the whole seconds of [from, until): cpu samples and coverage, counters by CPU each second, and
 * counters and usage by cgroup every ten. Waits for the store's writer to keep up, and publishes. With no
 * store, only the observer is told. */
void generator_feed(Generator *generator, Store *store, nsec_t from, nsec_t until);
