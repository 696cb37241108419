/* The listening sockets. */
#pragma once

#include "daemon/config/config.h"

typedef struct Listener {
        int fd;
        bool tls;
        char *path;  /* of a Unix socket that perfd made, and removes */
        int lock_fd; /* held for as long as path is ours */
} Listener;

/* Gives an array of Listener that closes them when freed. */
int listeners_open(const Config *config, GArray **ret, Error *error);
