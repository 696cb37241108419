/* Who is asking, and how much they may see. docs/security.md gives the reasons. */
#pragma once

#include <sys/socket.h>

#include "common/error.h"

typedef enum Access {
        ACCESS_ANYONE,
        ACCESS_RESTRICTED, /* a local caller: what top would show */
        ACCESS_READ,       /* the token, or the host's root and administrators */
        ACCESS_ADMIN,      /* the host's root, on the Unix socket */
} Access;

#define ACCESS_HINT                                                                                         \
        "ask as the host's root or as a member of perfd, adm, wheel or sudo, or send the token that "       \
        "`sudo perfctl token` prints"

typedef struct Caller {
        Access access;
        bool sees_processes; /* false for a restricted caller from whom /proc hides them */
} Caller;

typedef enum Transport {
        TRANSPORT_UNIX,
        TRANSPORT_LOOPBACK,
        TRANSPORT_NETWORK,
} Transport;

#define UID_UNKNOWN ((uid_t) - 1)

/* The other end of a connection, as the kernel described it when it was accepted. */
typedef struct Peer {
        Transport transport;
        uid_t uid;
        uint64_t owner;        /* equal for the connections of one user or address, which share quotas */
        int process_fd;        /* Unix: its directory in /proc */
        uint64_t socket_inode; /* loopback: of the caller's socket, or 0 */
} Peer;

/* Does not block. What cannot be found out stays unknown, which earns the least access. */
void peer_init(Peer *peer, int fd, const struct sockaddr_storage *address);
void peer_done(Peer *peer);

/* What a local peer may see without the token. Reads /proc and the group database, so it can block. */
Caller peer_identify(const Peer *peer);
