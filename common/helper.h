/* perfd's helper programs. */
#pragma once

#include <sys/types.h>

/* Looks beside the running program and in the folders there, as in a build tree, then where helpers are
 * installed. The result is for g_free(). */
char *helper_path(const char *name);

/* Runs the helper that arguments[0] names, with fd as its child_fd and little more than the environment
 * given, which may be NULL. Returns its pid. */
pid_t helper_spawn(const char *const *arguments, const char *const *environment, int fd, int child_fd);
