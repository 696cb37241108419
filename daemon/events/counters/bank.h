/* A plan's counters, open on one CPU. */
#pragma once

#include "daemon/events/counters/plan.h"
#include "daemon/store/store.h"

/* What a counter gained. */
typedef struct Gain {
        uint64_t raw;
        uint64_t value; /* raw, scaled by enabled over running */
        nsec_t enabled, running;
} Gain;

Gain gain_scaled(uint64_t raw, nsec_t enabled, nsec_t running);
void gain_add(Gain *sum, Gain gain);
/* Stores the gain, with the other fields from reading. */
void gain_store(Gain gain, Store *store, CounterReading reading);

typedef struct Counter {
        int fd;          /* or why it could not be opened */
        int sampling_fd; /* fd, or a twin; negative if there are no samples */
        uint64_t id;     /* in the samples */
        bool leads;
        Gain total; /* at the last read */
} Counter;

/* The counters are in the plan's order. */
typedef struct Bank {
        size_t n;
        Counter counters[];
} Bank;

/* Makes the counters write samples to a ring too. */
typedef struct BankSampling {
        int ring_fd;
        uint64_t sample_type;           /* of the ring's own event */
        const uint64_t *periods;        /* in the plan's order; 0 for none */
        const PlannedCounter *left_out; /* one that is counted in another way, or NULL */
} BankSampling;

/* cgroup_fd may be negative, and sampling NULL. */
Bank *bank_open(const CounterPlan *plan, unsigned cpu, int cgroup_fd, const BankSampling *sampling);
void bank_free(Bank *bank);

/* Adds to each of gains what that counter has gained since the last call. */
void bank_read(Bank *bank, Gain *gains);
