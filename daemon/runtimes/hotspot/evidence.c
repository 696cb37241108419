#include "daemon/runtimes/hotspot/evidence.h"

/* Each costs a whole search. */
#define MISSES_MAX 128

Evidence evidence_of(const Capture *capture) {
        const JvmCapture *header = (const JvmCapture *) capture->bytes;

        if (capture->size < sizeof(*header))
                return (Evidence){};
        return (Evidence){
                .sightings = header->sightings,
                .n_sightings = (capture->size - sizeof(*header)) / sizeof(JvmSighting),
                .n_unloads = header->n_unloads,
                .is_whole = header->is_whole,
        };
}

/* The walk asks in the order of the sightings, so the search goes on from the last that was found. */
bool evidence_shows(Evidence *evidence, uint32_t id) {
        uint32_t n = evidence->n_sightings;

        if (id == 0 || evidence->n_misses == MISSES_MAX)
                return false;

        for (uint32_t i = evidence->next; i < evidence->next + n; i++)
                if (evidence->sightings[i < n ? i : i - n].id == id) {
                        evidence->next = i < n ? i : i - n;
                        return true;
                }

        evidence->n_misses++;
        return false;
}
