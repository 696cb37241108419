/* The built-in endpoints. Each handler's userdata is the Api. */
#pragma once

#include <stdatomic.h>

#include "daemon/api/metrics/metrics.h"
#include "daemon/api/route.h"

#define FLAME_NODES_DEFAULT 16384

typedef struct Api {
        Store *store;
        char *token;
        nsec_t started, started_monotonic;
        _Atomic uint64_t frequency;
        Metrics *metrics;
} Api;

int serve_samples(Request *request, void *userdata, Error *error);
int serve_profile(Request *request, void *userdata, Error *error);
int serve_next_profile(Request *request, void *userdata, Error *error);
int serve_series(Request *request, void *userdata, Error *error);
int serve_diff(Request *request, void *userdata, Error *error);
int serve_counters(Request *request, void *userdata, Error *error);
int serve_label_names(Request *request, void *userdata, Error *error);
int serve_label_values(Request *request, void *userdata, Error *error);
int serve_events(Request *request, void *userdata, Error *error);
int serve_targets(Request *request, void *userdata, Error *error);
int serve_page(Request *request, void *userdata, Error *error);
int serve_status(Request *request, void *userdata, Error *error);
int serve_health(Request *request, void *userdata, Error *error);
int serve_token(Request *request, void *userdata, Error *error);
int serve_metrics(Request *request, void *userdata, Error *error);
