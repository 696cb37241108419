/* The parameters of a request. */
#pragma once

#include "common/macro.h"

typedef struct Query Query;

Query *query_new(void);
Query *query_copy(const Query *query);
void query_free(Query *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Query, query_free)

/* NULL if it is absent. */
const char *query_get(const Query *query, const char *name);
/* Replaces the parameter. A value of NULL removes it. */
void query_set(Query *query, const char *name, const char *value);
void query_set_default(Query *query, const char *name, const char *value);

/* Narrows `match` to samples whose label has exactly this value, or lacks it if value is NULL. */
void query_require_label(Query *query, const char *name, const char *value);

/* "?a=b&c=d", or "" if there are no parameters. */
char *query_encode(const Query *query);
