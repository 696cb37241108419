/* What one query works with: a snapshot, its budgets, and the names that it has met so far.
 *
 * The first failure sticks. From then on look-ups give empty answers and scans stop, so code checks only
 * where it would otherwise do much work, and at the end. */
#pragma once

#include "daemon/query/arena.h"
#include "daemon/query/subject.h"
#include "daemon/store/part.h"
#include "daemon/store/snapshot.h"

/* Whose names a record uses. */
typedef struct Source {
        uint32_t number; /* 0 for the database */
        const Head *head;
} Source;

/* What keeps two frames of one name apart, besides the kernel's boundary and, if asked for, lines. */
typedef enum FrameIdentity {
        FRAMES_BY_NAME,
        FRAMES_BY_FILE,
        FRAMES_BY_BINARY,
} FrameIdentity;

typedef struct MetName {
        uint32_t source;
        NameId id;
        Span bytes;
        const CgroupLabels *cgroup; /* once it has been asked for as one */
} MetName;

typedef struct MetLocation {
        uint32_t source;
        Location location;
        uint32_t frame;
} MetLocation;

typedef struct Query {
        Snapshot snapshot;
        PartReader reader;
        Arena *arena;

        int failure;
        Error *error;
        nsec_t deadline;
        int64_t bytes_before;
        bool admitted;

        FrameIdentity identity;
        bool lines, plumbing;

        TABLE(MetName) names;
        TABLE(MetLocation) locations;
        TABLE(Frame) frames; /* by key; their strings are in the arena */
} Query;

int query_begin(Query *query, Store *store, Error *error);
void query_clear(Query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Query, query_clear)

/* Each notes a negative r, whose words are in query->error or in the database, and returns whether all is
 * well. */
bool query_note(Query *query, int r);
bool query_note_read(Query *query, int r);

/* Whether all is well, and the budgets have time left and room for that many more bytes. */
bool query_may_take(Query *query, size_t bytes);
static inline bool query_may_go_on(Query *query) {
        return query_may_take(query, 0);
}

/* These never return NULL, and what they return is in the arena. */
const char *query_event_name(Query *query, const Source *source, NameId id, const char **ret_unit);
const CgroupLabels *query_cgroup(Query *query, const Source *source, NameId id);
Subject query_subject(Query *query, const Source *source, const Task *task, uint32_t cpu);

/* An index into query->frames, or NONE for a frame that is not shown. */
uint32_t query_frame(Query *query, const Source *source, const Location *location);

/* Of EventInfo. */
GArray *query_list_events(Shelf *shelf);

static inline uint64_t hash_string(uint64_t hash, const char *string) {
        return key_of_bytes(string, string ? strlen(string) + 1 : 0, hash);
}

static inline void amount_add(Amount *sum, Amount amount) {
        sum->samples += amount.samples;
        sum->kernel_samples += amount.kernel_samples;
        sum->value += amount.value;
}

static inline Amount row_amount(const Row *row) {
        return (Amount) { row->samples, row->kernel_samples, row->value };
}

/* Defines the function that frees a result, which lives in its own arena. */
#define DEFINE_RESULT_FREE(Type, function)                                                                  \
        void function(Type *result) {                                                                       \
                if (result)                                                                                 \
                        arena_free(result->arena);                                                          \
        }

/* Ends a query: hands the result, and the arena with it, to the caller unless something failed. */
#define query_deliver(query, result, ret)                                                                   \
        ({                                                                                                  \
                if ((query)->failure == 0) {                                                                \
                        (result)->arena = g_steal_pointer(&(query)->arena);                                 \
                        *(ret) = (result);                                                                  \
                }                                                                                           \
                (query)->failure;                                                                           \
        })
