/* Bounded reads of the files that a host's root, or one of its users, keeps. */
#pragma once

#include <json.h>

#include "common/macro.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

typedef struct Host {
        int root_fd; /* Borrowed. Paths and symbolic links resolve below it. */
        uid_t owner; /* Unless it is root, only this user's own files are read. */
} Host;

/* Each gives NULL for a file that is missing, too big, not a regular file or not the owner's. */
char *host_read(const Host *host, const char *format, ...) _printf_(2, 3);
json_object *host_read_json(const Host *host, const char *format, ...) _printf_(2, 3);

DIR *host_open_directory(const Host *host, const char *path);

/* From /etc/passwd alone: a name service could ask the network. */
char *host_find_home(const Host *host);

/* The member, where it is a string that is not empty. object may be NULL or of any type. */
const char *json_member_string(json_object *object, const char *key);
