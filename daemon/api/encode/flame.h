/* Call trees as flame graphs: JSON rows, and folded text. */
#pragma once

#include "daemon/query/query.h"

/* As json_list_append() of each row, depth first. The selection says how the profile was grouped. */
void profile_append_rows(const Profile *profile, const Selection *selection, GString *text);
void diff_append_rows(const Diff *diff, GString *text);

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
