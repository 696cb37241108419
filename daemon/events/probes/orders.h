/* What any thread may ask of the probes, and what it is told. */
#pragma once

#include "daemon/config/probe-spec.h"
#include "daemon/events/recorder/recording.h"

typedef struct Probes Probes;

typedef enum ProbeState {
        PROBE_PLACING,
        PROBE_ACTIVE,
        PROBE_WAITING, /* for what keeps it from being placed to change */
} ProbeState;

typedef struct ProbeReport {
        ProbeSpec *spec;
        ProbeState state;
        char *reason; /* why it is waiting */
        int error;
        uint64_t count;
        nsec_t expires; /* on CLOCK_MONOTONIC; 0 for never */
} ProbeReport;

/* Of ProbeReport. New items are zeroed. */
GArray *probe_reports_new(void);

typedef enum OrderKind {
        ORDER_LIST,
        ORDER_ADD,
        ORDER_REMOVE,
} OrderKind;

/* Counted. The collector's thread has it from probes_post() until it is done. */
typedef struct Order {
        OrderKind kind;
        GPtrArray *specs;    /* to add */
        char *name, *cgroup; /* to remove; the cgroup is optional */

        atomic_bool done;
        /* All probes, those that were removed, or one for each spec. Of the last, one that has an error was
         * not added. */
        GArray *reports;
        nsec_t deadline;
} Order;

Order *order_new(OrderKind kind);
void order_unref(Order *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Order, order_unref)

/* Unless they fail, these set done later. */
int probes_post(Probes *probes, Order *order, Error *error);
int probes_read_recorder(Probes *probes, Recording *recording, Error *error);

/* About a second old at most, and not to be changed. */
GArray *probes_last_reports(Probes *probes);
