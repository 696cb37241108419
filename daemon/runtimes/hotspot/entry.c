#include "daemon/runtimes/hotspot/entry.h"
#include "daemon/sample/sample.h"

#define ENTRIES_PER_READ 64
#define PIECE_REACH 512

void entry_add_witness(Entry *entry, uint64_t address, const void *bytes, size_t size) {
        entry->witnesses[entry->n_witnesses++] = (Witness){ address, size, key_of_bytes(bytes, size, 0) };
}

/* The kernel's cost is by the piece, so witnesses that lie close together share one. */
static bool reaches(const TargetPiece *piece, const Witness *witness) {
        return witness->address >= piece->address && witness->address - piece->address <= PIECE_REACH;
}

static void check_some(Entry *const *entries, size_t n_entries, unsigned n_witnesses, Target *target) {
        TargetPiece pieces[ENTRIES_PER_READ * WITNESSES_MAX];
        uint16_t piece_of[ENTRIES_PER_READ][WITNESSES_MAX];
        size_t n_pieces = 0, size = 0;

        for (size_t i = 0; i < n_entries; i++)
                for (size_t j = 0; j < MIN(n_witnesses, entries[i]->n_witnesses); j++) {
                        const Witness *witness = &entries[i]->witnesses[j];

                        if (j == 0 || !reaches(&pieces[n_pieces - 1], witness))
                                pieces[n_pieces++] = (TargetPiece){ witness->address };

                        TargetPiece *piece = &pieces[n_pieces - 1];
                        piece->size = MAX(piece->size, witness->address - piece->address + witness->size);
                        piece_of[i][j] = n_pieces - 1;
                }

        FOREACH_ARRAY (piece, pieces, n_pieces)
                size += piece->size;
        g_autofree uint8_t *bytes = g_malloc(size);
        FOREACH_ARRAY (piece, pieces, n_pieces)
                piece->buffer = bytes + (size -= piece->size);

        target_read_many(target, pieces, n_pieces);

        for (size_t i = 0; i < n_entries; i++)
                for (size_t j = 0; j < MIN(n_witnesses, entries[i]->n_witnesses); j++) {
                        const Witness *witness = &entries[i]->witnesses[j];
                        const TargetPiece *piece = &pieces[piece_of[i][j]];
                        const uint8_t *now = (uint8_t *) piece->buffer + (witness->address - piece->address);

                        entries[i]->gone |= !piece->ok || witness->digest != (uint32_t) key_of_bytes(
                                                                                     now, witness->size, 0);
                }
}

void entries_check(Entry *const *entries, size_t n_entries, unsigned n_witnesses, Target *target) {
        for (size_t i = 0; i < n_entries; i += ENTRIES_PER_READ)
                check_some(entries + i, MIN(n_entries - i, ENTRIES_PER_READ), n_witnesses, target);
}
