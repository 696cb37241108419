/* The writer's hold on history, and the journal in it. Only the writer's thread uses this. Failures are as
 * in database.h, and may leave a transaction open. */
#pragma once

#include "daemon/store/dictionary.h"
#include "daemon/store/part.h"
#include "daemon/store/shelf.h"

typedef struct History {
        Shelf *shelf;
        Database database;
        DictionaryCache names;
        Encoder encoder;
        PartReader reader;
        uint32_t next_part;
        uint64_t journaled_round;
        bool lost_stacks; /* since the names of frames were last swept */
} History;

/* Frees the buffers that a job left. */
void history_rest(History *history);

/* Puts the heads of earlier runs on the shelf. */
int history_recover(History *history);
/* Commits what the heads have gained. */
int history_journal(History *history);

/* Starts a transaction that adds parts. */
int history_begin(History *history);
/* For long jobs, between two blocks. Commits what is there, which no query sees until its part is added, and
 * keeps the journal up. Returns -ECANCELED if perfd is stopping. */
int history_pause(History *history);

/* The jobs, each in a file of its own. */

/* Turns a closed head into parts, and takes it out of the journal. */
int history_seal(History *history, const HeadView *view);

/* Replaces an hour's fresh parts with one batch. */
int history_roll_up(History *history, Second hour);
/* Replaces a summary with one that has given up more. */
int history_fold(History *history, const Part *part);

typedef struct Limits {
        Second now;
        nsec_t retention;
        uint64_t max_size;
} Limits;

/* Rolls up the hours that are over, and keeps history within its limits. */
int history_maintain(History *history, const Limits *limits);
int history_report(History *history);
