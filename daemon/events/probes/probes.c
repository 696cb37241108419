#include <pthread.h>

#include "daemon/events/probes/probes.h"
#include "daemon/status/status.h"

#define PLACING_TIMEOUT_SECONDS 85
#define WORKER_TIMEOUT (20 * NSEC_PER_SEC)
/* The store keeps each name for as long as perfd runs. */
#define NAMES_MAX 4096

STATUS_GAUGE(probes, active, "Probes that are in place");
STATUS_GAUGE(probes, waiting, "Probes that cannot be placed at the moment");

struct Probes {
        ProbeHost host;
        GPtrArray *probes;
        GPtrArray *configured; /* of ProbeSpec */
        bool reconfigured;
        GPtrArray *adding; /* of Order */
        GHashTable *names;

        pthread_mutex_t lock;
        GArray *last_reports;
};

static void reports_add(GArray *reports, const Probe *probe) {
        ProbeReport report = probe_report(probe);

        g_array_append_val(reports, report);
}

/* A probe of the config has nobody waiting for its error. */
static void post_on_board(const ProbeSpec *spec, const char *reason) {
        g_autofree char *feature = g_strconcat("probe:", spec->name, NULL);

        if (spec->lifetime > 0)
                return;
        if (reason)
                status_feature_off(feature, "%s", reason);
        else
                status_feature_forget(feature);
}

static void publish(Probes *probes) {
        GArray *reports = probe_reports_new();
        unsigned n_in_state[PROBE_WAITING + 1] = {};

        FOREACH_POINTER (const Probe, probe, probes->probes)
                reports_add(reports, probe);
        FOREACH_ARRAY (report, (const ProbeReport *) reports->data, reports->len) {
                n_in_state[report->state]++;
                post_on_board(report->spec, report->reason);
        }
        status_set(&probes_active, n_in_state[PROBE_ACTIVE]);
        status_set(&probes_waiting, n_in_state[PROBE_WAITING]);

        pthread_mutex_lock(&probes->lock);
        g_autoptr(GArray) old = probes->last_reports;
        probes->last_reports = reports;
        pthread_mutex_unlock(&probes->lock);
}

static void remove_at(Probes *probes, unsigned index) {
        post_on_board(probe_spec(probes->probes->pdata[index]), NULL);
        g_ptr_array_remove_index(probes->probes, index);
}

static bool find_probe(const Probes *probes, const ProbeSpec *spec, unsigned *ret_index) {
        for (unsigned i = 0; i < probes->probes->len; i++)
                if (probe_spec_equal(probe_spec(probes->probes->pdata[i]), spec)) {
                        *ret_index = i;
                        return true;
                }
        return false;
}

/* One that was added while running stays, unless the config now needs its name. */
static bool survives(const ProbeSpec *spec, const GPtrArray *configured) {
        FOREACH_POINTER (const ProbeSpec, other, configured)
                if (probe_spec_equal(spec, other))
                        return true;
                else if (spec->lifetime > 0 && probe_spec_check_apart(spec, other, NULL) < 0)
                        return false;
        return spec->lifetime > 0;
}

static void apply_config(Probes *probes, nsec_t now) {
        for (unsigned i = probes->probes->len; i-- > 0;)
                if (!survives(probe_spec(probes->probes->pdata[i]), probes->configured))
                        remove_at(probes, i);

        FOREACH_POINTER (ProbeSpec, spec, probes->configured)
                if (spec->use != PROBE_RESERVED && !find_probe(probes, spec, &(unsigned){ 0 }))
                        g_ptr_array_add(probes->probes, probe_new(&probes->host, spec, now));
        probes->reconfigured = false;
}

static int check_room(const Probes *probes, const ProbeSpec *spec, Error *error) {
        int r = 0;

        if (probes->probes->len >= PROBES_MAX)
                return error_set(error, E2BIG, "there are %d probes already, which is the limit",
                                 PROBES_MAX);
        if (g_hash_table_size(probes->names) >= NAMES_MAX &&
            !g_hash_table_contains(probes->names, spec->name))
                return error_set(error, E2BIG,
                                 "probes have had %d names since perfd started: use one of them again",
                                 NAMES_MAX);

        FOREACH_POINTER (const Probe, probe, probes->probes)
                r = r ?: probe_spec_check_apart(spec, probe_spec(probe), error);
        FOREACH_POINTER (const ProbeSpec, other, probes->configured)
                if (other->use == PROBE_RESERVED)
                        r = r ?: probe_spec_check_apart(spec, other, error);
        return r;
}

static ProbeReport refusal(ProbeSpec *spec, int error, const char *reason) {
        return (ProbeReport){ probe_spec_ref(spec), PROBE_WAITING, g_strdup(reason), error };
}

static void begin_adding(Probes *probes, Order *order, nsec_t now) {
        g_array_set_size(order->reports, order->specs->len);
        for (unsigned i = 0; i < order->specs->len; i++) {
                ProbeSpec *spec = order->specs->pdata[i];
                Error error;

                int r = check_room(probes, spec, &error);
                if (r < 0) {
                        g_array_index(order->reports, ProbeReport, i) = refusal(spec, r, error.message);
                        continue;
                }
                g_hash_table_add(probes->names, g_strdup(spec->name));
                g_ptr_array_add(probes->probes, probe_new(&probes->host, spec, now));
        }
        order->deadline = now + PLACING_TIMEOUT_SECONDS * NSEC_PER_SEC;
        g_ptr_array_add(probes->adding, g_atomic_rc_box_acquire(order));
}

/* Returns whether every spec has its report. */
static bool finish_adding(Probes *probes, Order *order, nsec_t now) {
        bool finished = true;

        for (unsigned i = 0, index; i < order->specs->len; i++) {
                ProbeReport *report = &g_array_index(order->reports, ProbeReport, i);
                ProbeSpec *spec = order->specs->pdata[i];

                if (report->spec)
                        continue;
                if (!find_probe(probes, spec, &index)) {
                        *report = refusal(spec, -ECANCELED, "it was removed before it had been placed");
                        continue;
                }

                const Probe *probe = probes->probes->pdata[index];
                if (probe_state(probe) != PROBE_PLACING)
                        *report = probe_report(probe);
                else if (now >= order->deadline)
                        *report = refusal(spec, -ETIMEDOUT,
                                          "its file or the kernel gave no answer in " G_STRINGIFY(
                                                  PLACING_TIMEOUT_SECONDS) " s");
                else
                        finished = false;
                if (report->error < 0)
                        remove_at(probes, index);
        }
        return finished;
}

static void remove_named(Probes *probes, Order *order) {
        for (unsigned i = probes->probes->len; i-- > 0;) {
                const ProbeSpec *spec = probe_spec(probes->probes->pdata[i]);

                if (g_str_equal(spec->name, order->name) &&
                    (!order->cgroup || g_strcmp0(spec->cgroup, order->cgroup) == 0)) {
                        reports_add(order->reports, probes->probes->pdata[i]);
                        remove_at(probes, i);
                }
        }
}

static void carry_out(Probes *probes, Order *order, nsec_t now) {
        if (order->kind == ORDER_ADD) {
                begin_adding(probes, order, now);
                return;
        }

        if (order->kind == ORDER_REMOVE)
                remove_named(probes, order);
        else
                FOREACH_POINTER (const Probe, probe, probes->probes)
                        reports_add(order->reports, probe);
        order->done = true;
}

/* Every change is made here, straight after a drain, so that a probe that ends leaves no samples behind. */
static void on_mail(void *userdata) {
        Probes *probes = userdata;
        const EventsHost *host = probes->host.events;

        host->turn(host->userdata);

        nsec_t now = clock_now(CLOCK_MONOTONIC);
        if (probes->reconfigured)
                apply_config(probes, now);
        FOREACH_POINTER (Probe, probe, probes->probes)
                probe_settle(probe);

        for (unsigned i = probes->adding->len; i-- > 0;) {
                Order *order = probes->adding->pdata[i];

                if (finish_adding(probes, order, now)) {
                        order->done = true;
                        g_ptr_array_remove_index(probes->adding, i);
                }
        }
        for (unsigned i = probes->probes->len; i-- > 0;)
                if (probe_has_expired(probes->probes->pdata[i], now))
                        remove_at(probes, i);

        for (Order *order; (order = mailbox_take(probes->host.mailbox)); order_unref(order)) {
                carry_out(probes, order, now);
                /* It may have been refused whole. */
                if (order->kind == ORDER_ADD)
                        mailbox_ring(probes->host.mailbox);
        }

        publish(probes);
        offload_start(host->offload);
}

bool probes_are_none(const Probes *probes) {
        return probes->probes->len == 0;
}

void probes_sweep(Probes *probes, nsec_t now) {
        bool has_news = probes->adding->len > 0;

        if (probes_are_none(probes))
                return;

        FOREACH_POINTER (Probe, probe, probes->probes) {
                probe_check(probe, now);
                has_news |= probe_has_expired(probe, now);
        }
        if (has_news)
                mailbox_ring(probes->host.mailbox);
        publish(probes);
}

void probes_configure(Probes *probes, const Config *config) {
        GPtrArray *specs;

        /* A config that fails here is never loaded. */
        if (probe_specs_from_config(config, &specs, NULL) < 0)
                return;

        g_ptr_array_unref(probes->configured);
        probes->configured = specs;
        probes->host.track_sizes = track_sizes(config);
        probes->reconfigured = true;
        mailbox_ring(probes->host.mailbox);
}

int probes_post(Probes *probes, Order *order, Error *error) {
        return mailbox_post(probes->host.mailbox, g_atomic_rc_box_acquire(order), error);
}

int probes_read_recorder(Probes *probes, Recording *recording, Error *error) {
        return recorder_read(probes->host.recorder, recording, error);
}

GArray *probes_last_reports(Probes *probes) {
        pthread_mutex_lock(&probes->lock);
        GArray *reports = g_array_ref(probes->last_reports);
        pthread_mutex_unlock(&probes->lock);
        return reports;
}

int probes_new(const EventsHost *host, Recorder *recorder, OffCpu *off_cpu, Probes **ret) {
        g_autofree Probes *probes = g_new(Probes, 1);
        Mailbox *mailbox;

        int r = mailbox_new(host->loop, on_mail, probes, (GDestroyNotify) order_unref, &mailbox);
        if (r < 0)
                return r;

        *probes = (Probes){
                /* A worker of their own, since no sample should wait while a big file is searched. */
                .host = { host, recorder, off_cpu, .worker = worker_new(false, WORKER_TIMEOUT),
                          .mailbox = mailbox },
                .probes = g_ptr_array_new_with_free_func((GDestroyNotify) probe_free),
                .configured = g_ptr_array_new(),
                .adding = g_ptr_array_new_with_free_func((GDestroyNotify) order_unref),
                .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .last_reports = probe_reports_new(),
        };
        *ret = g_steal_pointer(&probes);
        return 0;
}

void probes_stop(Probes *probes) {
        probes->host.stopping = true;
        g_ptr_array_set_size(probes->probes, 0);
        worker_interrupt(probes->host.worker);
}

void probes_free(Probes *probes) {
        mailbox_free(probes->host.mailbox);
        worker_unref(probes->host.worker);
        g_ptr_array_unref(probes->probes);
        g_ptr_array_unref(probes->configured);
        g_ptr_array_unref(probes->adding);
        g_hash_table_unref(probes->names);
        g_array_unref(probes->last_reports);
        g_free(probes);
}
