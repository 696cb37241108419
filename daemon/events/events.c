#include "daemon/events/events.h"
#include "daemon/events/counters/meter.h"
#include "daemon/events/counters/usage.h"
#include "daemon/events/offcpu/offcpu.h"
#include "daemon/events/sampling/configured.h"
#include "daemon/status/status.h"

struct Events {
        EventsHost host;
        Usage *usage;
        SampledEvents *sampled;
        OffCpu *off_cpu;
        Recorder *recorder;
        Probes *probes;

        char *counter_settings;
        CounterPlan *plan;
        Meter *meter;
        ExactCounters *exact;
};

int events_new(const EventsHost *host, Events **ret) {
        Events *events = *ret = g_new(Events, 1);

        *events = (Events){ *host };
        events->usage = usage_new(&events->host);
        events->sampled = sampled_events_new(&events->host);
        events->off_cpu = off_cpu_new(&events->host);
        return recorder_new(&events->host, &events->recorder) ?:
                       probes_new(&events->host, events->recorder, events->off_cpu, &events->probes);
}

Probes *events_probes(const Events *events) {
        return events->probes;
}

static void store_counters(Events *events, nsec_t now, bool in_full) {
        if (events->meter)
                meter_store(events->meter, events->exact, now, in_full);
        if (events->exact)
                exact_counters_store(events->exact, now);
}

static void on_handover(void *userdata) {
        Events *events = userdata;

        if (events->meter)
                meter_store(events->meter, events->exact, clock_now(CLOCK_MONOTONIC), true);
}

static void close_counters(Events *events) {
        store_counters(events, clock_now(CLOCK_MONOTONIC), true);
        g_clear_pointer(&events->meter, meter_free);
        g_clear_pointer(&events->exact, exact_counters_free);
        g_clear_pointer(&events->plan, counter_plan_free);
        g_clear_pointer(&events->counter_settings, g_free);
}

static void configure_counters(Events *events, const Config *config) {
        g_autofree char *names = g_strjoinv(" ", config->counter_events),
                        *cgroups = g_strjoinv(" ", config->counter_cgroups);
        g_autofree char *settings =
                g_strdup_printf("%d %d %d %s\n%s", config->bpf, config->hardware_counters,
                                config->counter_estimates, names, cgroups);
        Error error;

        if (events->meter && g_str_equal(settings, events->counter_settings))
                return;

        close_counters(events);
        counters_forget();
        events->counter_settings = g_steal_pointer(&settings);
        events->plan = counter_plan_new(config);
        events->exact = exact_counters_new(&events->host, events->plan, config->counter_cgroups,
                                           (ExactHandover){ on_handover, events });
        if (meter_new(&events->host, events->plan, config->counter_estimates, &events->meter, &error) < 0)
                status_feature_off("counters", "%s", error.message);
        else
                status_feature_on("counters");
}

void events_configure(Events *events, const Config *config) {
        events->host.may_use_bpf = config->bpf;
        configure_counters(events, config);
        sampled_events_configure(events->sampled, config->sampled_events);
        off_cpu_configure(events->off_cpu, config);
        probes_configure(events->probes, config);
}

void events_sweep(Events *events, nsec_t now) {
        store_counters(events, now, false);
        usage_sweep(events->usage, now);
        sampled_events_sweep(events->sampled);
        off_cpu_sweep(events->off_cpu);
        probes_sweep(events->probes, now);
}

bool events_are_calm(const Events *events) {
        return probes_are_none(events->probes) && sampled_events_are_none(events->sampled);
}

void events_catch_up(Events *events, nsec_t now) {
        if (events->meter)
                meter_catch_up(events->meter, events->exact, now);
}

void events_stop(Events *events) {
        if (events->probes)
                probes_stop(events->probes);
        close_counters(events);
        usage_stop(events->usage);
        g_clear_pointer(&events->sampled, sampled_events_free);
        g_clear_pointer(&events->off_cpu, off_cpu_free);
}

void events_free(Events *events) {
        g_clear_pointer(&events->probes, probes_free);
        g_clear_pointer(&events->recorder, recorder_free);
        usage_free(events->usage);
        g_free(events);
}
