/* The HTTP server, on the TCP ports and the Unix socket. It runs in threads of its own. */
#pragma once

#include "daemon/api/route.h"
#include "daemon/store/store.h"

typedef struct Probes Probes;
typedef struct Server Server;

/* Takes a Unix socket passed by systemd if there is one. A default port that is taken is no failure: it
 * turns the "tcp" feature off. config is not kept. probes is NULL where there is no collector. */
int server_start(const Config *config, Store *store, Probes *probes, Server **ret, Error *error);
/* Ends running requests and joins the threads. */
void server_free(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_free)

/* Called on the collector's thread, so it does not wait. */
void server_reload(Server *server, const Config *config);
