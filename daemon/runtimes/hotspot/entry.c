#include "daemon/runtimes/hotspot/entry.h"
#include "daemon/sample/sample.h"

#define ENTRIES_PER_READ 64

void entry_add_witness(Entry *entry, uint64_t address, const void *bytes, size_t size) {
        entry->witnesses[entry->n_witnesses++] = (Witness){ address, size, key_of_bytes(bytes, size, 0) };
}

#define FOREACH_WITNESS(witness, entry, n)                                                                  \
        FOREACH_ARRAY (witness, (entry)->witnesses, MIN(n, (entry)->n_witnesses))

static void check_some(Entry *const *entries, size_t n_entries, unsigned n_witnesses, Target *target) {
        size_t n_reads = 0, size = 0;

        FOREACH_ARRAY (entry, entries, n_entries)
                FOREACH_WITNESS(witness, *entry, n_witnesses) {
                        n_reads++;
                        size += witness->size;
                }

        g_autofree TargetPiece *reads = g_new(TargetPiece, n_reads);
        g_autofree uint8_t *bytes = g_malloc(size);
        TargetPiece *read = reads;

        size = 0;
        FOREACH_ARRAY (entry, entries, n_entries)
                FOREACH_WITNESS(witness, *entry, n_witnesses) {
                        *read++ = (TargetPiece){ witness->address, bytes + size, witness->size };
                        size += witness->size;
                }

        target_read_many(target, reads, n_reads);

        read = reads;
        FOREACH_ARRAY (entry, entries, n_entries)
                FOREACH_WITNESS(witness, *entry, n_witnesses) {
                        (*entry)->gone |=
                                !read->ok ||
                                witness->digest != (uint32_t) key_of_bytes(read->buffer, read->size, 0);
                        read++;
                }
}

void entries_check(Entry *const *entries, size_t n_entries, unsigned n_witnesses, Target *target) {
        for (size_t i = 0; i < n_entries; i += ENTRIES_PER_READ)
                check_some(entries + i, MIN(n_entries - i, ENTRIES_PER_READ), n_witnesses, target);
}
