/* Turns a user stack into frames, by joining the unwinder to the symbols and the runtimes. */
#pragma once

#include "daemon/runtimes/runtimes.h"

typedef enum WalkEnd {
        WALK_COMPLETE,
        WALK_BEYOND_COPY,
        WALK_NO_RULE,
        WALK_NO_MAPPING,
        WALK_NO_FILE,
        WALK_TOO_DEEP,
        WALK_PENDING, /* a rule has been asked for */
} WalkEnd;

typedef struct Walk {
        Stack stack; /* the walk appends */
        nsec_t now;
        bool crowded;     /* many samples are waiting */
        bool coarse;      /* inlined calls and lines have been asked for */
        bool unconfirmed; /* see runtimes_confirm() */
} Walk;

/* What a walk that missed the cache has asked for. Kept from one attempt at a sample to the next. */
typedef struct Guessing {
        uint64_t reached; /* an address on the stack */
} Guessing;

/* The frames last until the next walk. guessing is NULL for the last attempt. */
WalkEnd walk_user_stack(Walk *walk,
                        Symbols *symbols,
                        const AddressSpace *space,
                        const SampleRecord *sample,
                        Guessing *guessing);
