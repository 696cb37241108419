/* Debug files from debuginfod servers, kept in a folder by build id. All of it blocks. */
#pragma once

#include "common/macro.h"

/* For g_free(). */
char *download_path(const char *folder, const char *build_id);

/* urls are separated by spaces. Returns -ENOENT if no server has the file. */
int download_debug_file(const char *folder, const char *urls, const char *build_id);
