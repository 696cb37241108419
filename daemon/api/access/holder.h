/* Finds the process behind a loopback connection, of which the kernel tells only the user and the inode. */
#pragma once

#include <sys/types.h>

#include "common/macro.h"

/* Returns a descriptor of the directory in /proc of a process of uid that has the socket open. */
int socket_holder_open(uid_t uid, uint64_t inode);
