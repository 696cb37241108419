/* The parts of perfd's replies that several commands show, in words and as table cells. */
#pragma once

#include "cli/reply.h"
#include "cli/table.h"

/* By value, so that it needs no freeing: count_words(n).text lasts to the end of its expression. */
typedef struct Words {
        char text[64];
} Words;

Words count_words(double count);      /* 1,234,567 */
Words duration_words(double seconds); /* 2h 05m, 1.50 s, 12.0 ms */
Words percent_words(double part, double whole);
Words time_words(const char *rfc3339); /* in the local zone */

/* The range and the total of a reply, in a line. */
char *extent_describe(json_object *extent);
/* On stderr: what a reader must know about a reply's gaps, losses and limits. */
void extent_print_caveats(json_object *extent);

/* The labels in `by`, with those that say what a cgroup or a pid is. */
void table_set_labels(Table *table, json_object *labels, char **by);
void table_set_function(Table *table, json_object *function);

/* One row a function of the group. */
Table *functions_table(json_object *group);
/* One row a group of a /samples reply, and more for those with over one function. */
Table *groups_table(json_object *reply, char **by);
