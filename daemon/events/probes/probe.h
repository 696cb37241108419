/* One probe, kept in place as its cgroup, its file and the CPUs come and go. */
#pragma once

#include "daemon/events/mailbox.h"
#include "daemon/events/offcpu/offcpu.h"
#include "daemon/events/probes/orders.h"
#include "daemon/events/recorder/recorder.h"
#include "daemon/symbols/worker.h"

/* What all probes share. It outlives their jobs. */
typedef struct ProbeHost {
        const EventsHost *events;
        Recorder *recorder;
        OffCpu *off_cpu;
        TrackSizes track_sizes;
        Worker *worker;
        Mailbox *mailbox; /* is rung when a probe wants probe_settle() */
        bool stopping;
} ProbeHost;

typedef struct Probe Probe;

/* These three open and close streams, so they are not for use within a drain. Samples that have not been
 * drained are dropped. */
Probe *probe_new(ProbeHost *host, ProbeSpec *spec, nsec_t now);
void probe_settle(Probe *probe);
void probe_free(Probe *probe);

/* Has a helper see whether the probe is still in the right place. Called about once a second. */
void probe_check(Probe *probe, nsec_t now);

const ProbeSpec *probe_spec(const Probe *probe);
ProbeState probe_state(const Probe *probe);
bool probe_has_expired(const Probe *probe, nsec_t now);
ProbeReport probe_report(const Probe *probe);
