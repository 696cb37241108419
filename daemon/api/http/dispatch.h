/* Takes admitted requests off libmicrohttpd's thread, runs their handlers, and hands them back. */
#pragma once

#include "daemon/api/route.h"

typedef struct Dispatcher Dispatcher;

/* Writes to the eventfd wake_fd when dispatcher_wake() should be called sooner than it last said. */
Dispatcher *dispatcher_new(int wake_fd);
/* Refuses what is queued or waiting, and returns once no connection is suspended. */
void dispatcher_stop(Dispatcher *dispatcher);
void dispatcher_free(Dispatcher *dispatcher);

/* Suspends the connection until the request has a reply. Returns false if the dispatcher has stopped. */
bool dispatcher_take(Dispatcher *dispatcher, Request *request);

/* Starts the requests whose wait is over. Returns the milliseconds until the next, or -1. */
int dispatcher_wake(Dispatcher *dispatcher);
