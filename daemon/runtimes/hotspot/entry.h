/* What blobs and methods have in common: the JVM may free either at any time and put another in its place,
 * so each is known only for a stretch of time, and keeps the means to extend it. */
#pragma once

#include "common/clock.h"
#include "daemon/runtimes/target.h"

/* Some bytes that stay as they are for as long as the entry is right. */
typedef struct Witness {
        uint64_t address;
        uint32_t size, digest;
} Witness;

#define WITNESSES_MAX 8

typedef struct Entry {
        nsec_t since, until; /* it was there for the samples between these */
        nsec_t read_at;
        uint32_t size; /* of all its memory, roughly */
        bool asked;    /* to be checked */
        bool gone;
        uint8_t n_witnesses;
        Witness *witnesses;
} Entry;

/* Counts one allocation. */
static inline void entry_account(Entry *entry, size_t size) {
        entry->size += size + 2 * sizeof(size_t);
}

/* Given the bytes from which the entry is being made. The caller has provided the room. */
void entry_add_witness(Entry *entry, uint64_t address, const void *bytes, size_t size);

/* Sets gone on those of the entries whose first n_witnesses do not all hold. Few calls read them all. */
void entries_check(Entry *const *entries, size_t n_entries, unsigned n_witnesses, Target *target);
