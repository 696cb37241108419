/* The open connections. A new one is never turned away: whoever has the most idle ones loses the oldest. */
#pragma once

#include "common/clock.h"
#include "daemon/api/access/access.h"

/* With no request being worked on: this many of callers who may read everything, and as many of the rest. */
#define IDLE_CONNECTIONS_MAX 256

typedef struct Connection {
        int fd; /* libmicrohttpd's, which closes it after connections_remove() */
        bool tls;
        Peer peer;
        bool identified; /* caller is what the peer gets without the token */
        Caller caller;

        /* The table's own, under its lock. */
        bool busy, trusted, evicted;
        nsec_t idle_since;
        size_t unsent;
} Connection;

typedef struct Connections Connections;

Connections *connections_new(void);
void connections_free(Connections *connections);

/* Makes room, and waits if closing lags far behind accepting. */
Connection *
connections_add(Connections *connections, int fd, bool tls, const struct sockaddr_storage *address);
Connection *connections_find(Connections *connections, int fd);
void connections_remove(Connections *connections, Connection *connection);

/* A busy connection is never evicted. Returns false if it is too late. */
bool connections_set_busy(Connections *connections, Connection *connection);
/* unsent is the size of the reply that the caller has yet to read. */
void connections_set_idle(Connections *connections, Connection *connection, bool trusted, size_t unsent);
