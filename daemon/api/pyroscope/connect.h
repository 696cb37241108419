/* Pyroscope's querier service, over unary Connect: what Grafana's data source for it calls. */
#pragma once

#include "daemon/api/route.h"

int serve_querier(Request *request, void *userdata, Error *error);
json_object *connect_describe_error(unsigned status, const char *message);
