/* What `perfctl top` shows: a path of levels, each narrowed to a row of the one before. */
#pragma once

#include "cli/client.h"
#include "cli/table.h"
#include "common/clock.h"

typedef struct Level {
        Query *query;
        char *by;    /* NULL for functions */
        char *title; /* the row that it was entered through */
        json_object *reply;
        size_t cursor; /* follows its row as the order changes */
        size_t scroll;
} Level;

typedef struct Top {
        Client *client;
        GPtrArray *levels;
        nsec_t window;
        bool grouping_chosen;
} Top;

Top *top_new(Client *client, const Query *query, nsec_t window);
void top_free(Top *top);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Top, top_free)

Level *top_level(const Top *top);
/* On failure, the level keeps its last reply. */
int top_refresh(Top *top, Error *error);

/* Goes into the row under the cursor: to its processes, or from those to functions. */
void top_enter(Top *top, bool skip_to_functions);
void top_leave(Top *top);
/* Groups this level by the next label that suits it. */
void top_regroup(Top *top);

size_t level_count_rows(const Level *level);
Table *level_table(const Level *level);
