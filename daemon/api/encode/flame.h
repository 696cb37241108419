/* Call trees as flame graphs: JSON rows, and folded text. */
#pragma once

#include "daemon/api/encode/fields.h"

/* Writes a JSON object with `rows`, depth first, a few at a time: they take many times the tree's memory. */
typedef struct RowWriter RowWriter;

/* The HTML around a script element's JSON. `after` must outlive the writer. */
typedef struct Wrapping {
        const char *before, *after;
} Wrapping;

/* Each takes the tree, and head, which has the object's other members. The selection says how the profile
 * was grouped. page may be NULL. */
RowWriter *
row_writer_of_profile(Profile *profile, const Selection *selection, json_object *head, const Wrapping *page);
RowWriter *row_writer_of_diff(Diff *diff, json_object *head);
void row_writer_free(RowWriter *writer);
size_t row_writer_tree_bytes(const RowWriter *writer);
/* Returns false once all is written. */
bool row_writer_write(RowWriter *writer, GString *text);

/* Folded text repeats every caller on every line, so it is written a line at a time. */
typedef struct Folder Folder;

/* Takes the profile, which must be grouped by comm. */
Folder *folder_new(Profile *profile, const Selection *selection);
void folder_free(Folder *folder);
/* Appends the next line. Returns false if there is none. */
bool folder_write(Folder *folder, GString *text);

/* What a group is called, by one of the labels that it was grouped by. */
char *
profile_group_name(const Profile *profile, const Selection *selection, size_t group, const char *label);
