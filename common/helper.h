/* perfd's helper programs. */
#pragma once

/* Looks beside the running program and in the folders there, as in a build tree, then where helpers are
 * installed. The result is for g_free(). */
char *helper_path(const char *name);
