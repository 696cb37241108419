#include "daemon/events/events.h"
#include "daemon/events/counters.h"

struct Events {
        EventsHost host;
        Counters *counters;
};

Events *events_new(const EventsHost *host) {
        Events *events = g_new(Events, 1);

        *events = (Events){ *host };
        return events;
}

void events_configure(Events *events, const Config *config) {
        if (!events->counters)
                events->counters = counters_new(events->host.stages->store);
}

void events_sweep(Events *events, nsec_t now) {
        counters_read(events->counters);
}

void events_stop(Events *events) {
        if (events->counters)
                counters_read(events->counters);
        g_clear_pointer(&events->counters, cpu_counters_free);
}

void events_free(Events *events) {
        g_free(events);
}
