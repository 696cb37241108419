/* Text in aligned columns. Every cell is made safe for a terminal as it comes in. */
#pragma once

#include "common/macro.h"

typedef enum ColumnKind {
        COLUMN_NUMBER, /* to the right, and never cut */
        COLUMN_TEXT,   /* loses its end if the table is too wide */
        COLUMN_PATH,   /* loses its start */
} ColumnKind;

typedef struct Table Table;

Table *table_new(void);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* A row is made by giving its cells from left to right, each under its column's title. A title that is new
 * adds a column, and a column with only empty cells is left out. */
void table_start_row(Table *table);
void table_set(Table *table, const char *title, ColumnKind kind, const char *text);
void table_setf(Table *table, const char *title, ColumnKind kind, const char *format, ...) _printf_(4, 5);

/* Lets a column be left out where it would squeeze the others. The first that is named goes first. */
void table_make_optional(Table *table, const char *title);

/* The titles' line, then one a row. With a width of 0, nothing is cut. */
char **table_format(const Table *table, size_t width);
/* Fits the table to the file if that is a terminal. Prints nothing if there are no rows. */
void table_print(const Table *table, FILE *file);

/* A line of text that may hold names from profiled processes. */
void print_line(FILE *file, const char *format, ...) _printf_(2, 3);
