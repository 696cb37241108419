/* The inside of Runtimes. An instance is one runtime in one process. */
#pragma once

#include "daemon/runtimes/runtimes.h"

/* Hangs on the Exports of its file. */
typedef struct KnownFile {
        RuntimeFile public;
        Runtimes *runtimes;
        unsigned index; /* of its module */
        bool is_usable;
        uint64_t capture_key; /* equal for files whose captures would be */
} KnownFile;

/* Hangs on a Process. */
typedef struct Tenancy {
        Process *process;
        GQueue instances;
        nsec_t confirmed, surprised; /* when the last read began, and when what was known last changed */

        /* Of the look at all its files. */
        uint64_t surveyed; /* a sum that stands for those files */
        nsec_t survey_at, surveying_since;
} Tenancy;

typedef struct Instance {
        RuntimeProcess public;
        Runtimes *runtimes;
        Tenancy *tenancy;
        Exports *exports;
        GList link, tenancy_link;
        nsec_t used, read;

        /* Where its code was seen. The kernel reports no unmapping, only what comes in its place. */
        uint64_t address, dev, inode;
        bool is_executable;

        nsec_t captures_from; /* samples up to then were too early for one */

        bool is_wanted, is_being_read, is_sealed, is_stale, is_rejected;
        TargetSeal seal;
} Instance;

typedef enum CaptureState {
        CAPTURE_NOT_LOADED,
        CAPTURE_LOADING,
        CAPTURE_LOADED,
        CAPTURE_FAILED,
} CaptureState;

#define RECENT_FRAMES 4096

typedef struct RecentFrame {
        uint64_t key;
        const Frame *frame;
} RecentFrame;

#define RUNS 4096
#define RUN_FRAMES_MAX 7

/* One line of the CPU's cache. */
typedef struct Run {
        alignas(CACHE_LINE_SIZE) uint64_t key;
        const Frame *frames[RUN_FRAMES_MAX]; /* up to the first NULL */
} Run;

struct Runtimes {
        Offload *offload;
        Symbols *symbols;
        size_t module_size_max;
        Copier *copier;
        unsigned copier_generation;
        CaptureState captures[CAPTURE_PROGRAMS_MAX];
        unsigned n_unknown_files[CAPTURE_PROGRAMS_MAX];

        GQueue instances;
        GPtrArray *wanting; /* of Instance */
        GQueue unsealed;    /* of reads that await a drain */

        /* By key. When the newer is full, the older is dropped. */
        GHashTable *frames, *older_frames;
        size_t frames_size;
        RecentFrame
                recent_frames[RECENT_FRAMES]; /* of the newer; one miss of the cache, where it takes three */
        Run *runs;                            /* likewise of the newer; NULL until there is one */
};

static inline const KnownFile *instance_file(const Instance *instance) {
        return (const KnownFile *) instance->public.file;
}

/* The sample's capture if it is for this instance. If not, sees to it that later samples have one. */
Capture instance_capture(Instance *instance, const SampleRecord *sample, nsec_t time);

void reads_discard(Runtimes *runtimes);

/* Between walks. */
void frames_trim(Runtimes *runtimes);
