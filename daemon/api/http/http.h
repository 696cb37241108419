/* libmicrohttpd, fed with connections by a thread that accepts them. Neither wakes without a reason. */
#pragma once

#include "daemon/api/http/router.h"

typedef struct Http Http;

/* Opens the sockets. Callers wait in their backlogs until http_serve(). router must outlive the result. */
int http_new(const Config *config, Router *router, Http **ret, Error *error);
int http_serve(Http *http, Error *error);
void http_free(Http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)
