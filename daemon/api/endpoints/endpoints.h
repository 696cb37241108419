/* The built-in endpoints. Each handler's userdata is the Api. */
#pragma once

#include <stdatomic.h>

#include "daemon/api/metrics/metrics.h"
#include "daemon/api/route.h"

#define FLAME_NODES_DEFAULT 16384

/* How often a request that waits for the collector looks for its answer. */
#define COLLECTOR_POLL_INTERVAL (5 * NSEC_PER_MSEC)

typedef struct Probes Probes;

typedef struct Api {
        Store *store;
        Probes *probes;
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
int serve_probes(Request *request, void *userdata, Error *error);
int serve_add_probes(Request *request, void *userdata, Error *error);
int serve_remove_probe(Request *request, void *userdata, Error *error);
int serve_recorder(Request *request, void *userdata, Error *error);

void probes_write_metrics(GString *text, void *probes);
