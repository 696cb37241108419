/* Decides where a request goes, and whether it may. Any thread may call these. */
#pragma once

#include "daemon/api/route.h"

typedef struct Router Router;

Router *router_new(const char *token);
void router_free(Router *router);

/* Before the first request. route is not copied. */
void router_add(Router *router, const Route *route, void *userdata);
void router_set_allowed_hosts(Router *router, char **names);

/* From the request's line and headers, sets its route and handler, or refuses it. */
void router_admit(Router *router, Request *request, const char *method);
/* Once request->caller is known, refuses what that caller may not ask. */
void request_authorize(Request *request);
