/* Lets a query wait until the collector has brought the store up to date. The collector never waits. */
#pragma once

#include "daemon/events/mailbox.h"

typedef struct Readers Readers;

/* on_reader runs on the collector's thread, and sees to it that readers_release() follows. */
int readers_new(
        sd_event *loop, Store *store, void (*on_reader)(void *userdata), void *userdata, Readers **ret);
/* After the last query has ended. */
void readers_free(Readers *readers);

/* From when on CLOCK_MONOTONIC the store's samples are too old to be served as they are. */
void readers_set_stale_time(Readers *readers, nsec_t time);
bool readers_find_stale(const Readers *readers);

void readers_release(Readers *readers);
