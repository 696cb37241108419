/* The symbols that a file defines, out of a list that was asked for. It is how a runtime is recognised. */
#pragma once

#include "daemon/tasks/mappings.h"
#include "daemon/worker/protocol.h"

typedef struct Export {
        const char *name;
        uint64_t address; /* in the file */
        uint64_t size;
        uint64_t value; /* its first 8 bytes at most, as the file has them; 0 in .bss */
} Export;

/* Counted. */
typedef struct Exports {
        unsigned list; /* counting the calls of symbols_seek_exports() */
        char *path;
        uint64_t dynamic; /* the address of the dynamic section, or 0 */
        Segment segments[EXPORTS_SEGMENTS_MAX];

        /* Set by whoever sought them. Until then, the file's DWARF is not read. */
        Attachment attachment;
        bool is_plumbing; /* nor is it ever, if this is set */

        GBytes *reply;
        size_t n;
        Export *items; /* by name */
} Exports;

/* From a worker's reply, which is checked. Returns NULL if it is not sound. */
Exports *exports_new(GBytes *reply);
Exports *exports_ref(Exports *exports);
void exports_unref(Exports *exports);

/* NULL if the file does not define it. */
const Export *exports_find(const Exports *exports, const char *name);

/* What to add to an address in the file, given a mapping of its code. */
bool exports_bias(const Exports *exports, const Mapping *mapping, uint64_t *ret);
