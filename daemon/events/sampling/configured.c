#include "daemon/events/sampling/configured.h"
#include "daemon/events/catalog.h"
#include "daemon/events/sampling/sampling.h"
#include "daemon/status/status.h"

typedef struct SampledEvent {
        char *name, *feature;
        Tap *tap;
        Sampling *sampling;
} SampledEvent;

struct SampledEvents {
        const EventsHost *host;
        GPtrArray *items;
};

static void sampled_event_stop(SampledEvent *event) {
        g_clear_pointer(&event->sampling, sampling_free);
        g_clear_pointer(&event->tap, tap_free);
}

static void sampled_event_start(SampledEvent *event, const EventsHost *host) {
        TapSpec spec = { .name = event->name };
        Error error;

        sampled_event_stop(event);
        if (catalog_find(event->name, &spec.attr, &error) < 0 || tap_open(&spec, &event->tap, &error) < 0 ||
            sampling_new(host, event->name, event->tap, &event->sampling, &error) < 0) {
                sampled_event_stop(event);
                status_feature_off(event->feature, "%s", error.message);
        } else
                status_feature_on(event->feature);
}

static void sampled_event_free(void *p) {
        SampledEvent *event = p;

        sampled_event_stop(event);
        status_feature_forget(event->feature);
        g_free(event->name);
        g_free(event->feature);
        g_free(event);
}

static SampledEvent *find_or_add(SampledEvents *events, const char *name) {
        FOREACH_POINTER (SampledEvent, event, events->items)
                if (g_str_equal(event->name, name))
                        return event;

        SampledEvent *added = g_new(SampledEvent, 1);
        *added = (SampledEvent){ g_strdup(name), g_strconcat("sample:", name, NULL) };
        g_ptr_array_add(events->items, added);
        return added;
}

void sampled_events_configure(SampledEvents *events, char **names) {
        g_autoptr(GPtrArray) wanted = g_ptr_array_new();

        STRV_FOREACH (name, names)
                g_ptr_array_add(wanted, find_or_add(events, catalog_canonical_name(*name)));

        /* First, since they may hold the counters that the new ones need. */
        for (unsigned i = events->items->len; i-- > 0;)
                if (!g_ptr_array_find(wanted, events->items->pdata[i], NULL))
                        g_ptr_array_remove_index(events->items, i);

        FOREACH_POINTER (SampledEvent, event, events->items)
                if (!event->sampling)
                        sampled_event_start(event, events->host);
}

bool sampled_events_are_none(const SampledEvents *events) {
        return events->items->len == 0;
}

void sampled_events_sweep(SampledEvents *events) {
        FOREACH_POINTER (SampledEvent, event, events->items)
                if (event->sampling && sampling_is_stale(event->sampling))
                        sampled_event_start(event, events->host);
}

SampledEvents *sampled_events_new(const EventsHost *host) {
        SampledEvents *events = g_new(SampledEvents, 1);

        *events = (SampledEvents){ host, g_ptr_array_new_with_free_func(sampled_event_free) };
        return events;
}

void sampled_events_free(SampledEvents *events) {
        g_ptr_array_unref(events->items);
        g_free(events);
}
