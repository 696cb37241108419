/* What Prometheus scrapes. Any thread may call these. */
#pragma once

#include "daemon/store/store.h"

typedef struct Metrics Metrics;

Metrics *metrics_new(Store *store, nsec_t now);
void metrics_free(Metrics *metrics);

void metrics_add_source(Metrics *metrics, void (*write)(GString *text, void *userdata), void *userdata);
GString *metrics_scrape(Metrics *metrics, nsec_t now);
