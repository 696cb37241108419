#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "common/log.h"
#include "common/text.h"
#include "daemon/api/server.h"
#include "daemon/collector/collector.h"
#include "daemon/options.h"
#include "daemon/status/status.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_event, sd_event_unref)

typedef struct Daemon {
        const Options *options;
        const Config *first_config;
        Store *store;
        Collector *collector;
        Server *server;
} Daemon;

static void raise_limit(int resource) {
        struct rlimit limit;

        if (getrlimit(resource, &limit) >= 0) {
                limit.rlim_cur = limit.rlim_max;
                setrlimit(resource, &limit);
        }
}

static void prepare_process(void) {
        sigset_t signals;

        /* Our memory holds other processes' stacks. */
        prctl(PR_SET_DUMPABLE, 0);
        setrlimit(RLIMIT_CORE, &(struct rlimit){});

        raise_limit(RLIMIT_NOFILE);
        raise_limit(RLIMIT_MEMLOCK);

        /* Threads are mostly idle. */
        mallopt(M_ARENA_MAX, 2);
        /* Each batch parks samples, and would otherwise fault the same pages in again. */
        mallopt(M_TRIM_THRESHOLD, 2 * MIB);

        /* Before any thread exists, so that only the event loop sees them. */
        sigemptyset(&signals);
        sigaddset(&signals, SIGTERM);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGHUP);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        signal(SIGPIPE, SIG_IGN);
}

/* For `systemctl status`, where a port that is taken must show. */
static void notify_ready(const char *problem) {
        g_autoptr(GPtrArray) features = status_features();

        FOREACH_POINTER (const StatusFeature, feature, features)
                if (!problem && g_str_equal(feature->name, "tcp"))
                        problem = feature->reason;

        g_autofree char *text = text_printable(problem ?: "");
        sd_notifyf(false, "READY=1\nSTATUS=Sampling. %s", text);
}

static bool needs_restart(const Config *running, const Config *wanted) {
        return !g_strv_equal((const char **) running->listen, (const char **) wanted->listen) ||
               !g_strv_equal((const char **) running->listen_tls, (const char **) wanted->listen_tls) ||
               g_strcmp0(running->socket, wanted->socket) != 0 ||
               g_strcmp0(running->state_dir, wanted->state_dir) != 0 ||
               g_strcmp0(running->tls_certificate, wanted->tls_certificate) != 0 ||
               g_strcmp0(running->tls_key, wanted->tls_key) != 0 || running->history != wanted->history;
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        const Daemon *daemon = userdata;
        g_autoptr(Config) config = NULL;
        Error error;

        sd_notify(false, "RELOADING=1");

        if (options_load_config(daemon->options, &config, &error) < 0 ||
            collector_reload(daemon->collector, config, &error) < 0) {
                error_format(&error, 0, "Keeping the old settings. %s", error.message);
                status_feature_off("reload", "%s", error.message);
                notify_ready(error.message);
                return 0;
        }

        store_reload(daemon->store, config);
        server_reload(daemon->server, config);
        status_feature_forget("reload");
        if (needs_restart(daemon->first_config, config))
                log_warning("Changes to addresses, the socket, TLS or where history is kept take effect at "
                            "the next restart.");
        log_info("Reloaded.");
        notify_ready(NULL);
        return 0;
}

static int loop_new(Daemon *daemon, sd_event **ret) {
        g_autoptr(sd_event) event = NULL;

        int r = sd_event_new(&event);
        if (r >= 0)
                r = sd_event_add_signal(event, NULL, SIGTERM, NULL, NULL);
        if (r >= 0)
                r = sd_event_add_signal(event, NULL, SIGINT, NULL, NULL);
        if (r >= 0)
                r = sd_event_add_signal(event, NULL, SIGHUP, on_reload, daemon);
        if (r >= 0)
                r = sd_event_set_watchdog(event, true);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&event);
        return 0;
}

static void daemon_clear(Daemon *daemon) {
        g_clear_pointer(&daemon->server, server_free);
        g_clear_pointer(&daemon->collector, collector_free);
        g_clear_pointer(&daemon->store, store_free);
}

static int run(const Options *options, Error *error) {
        g_autoptr(Config) config = NULL;
        g_autoptr(sd_event) event = NULL;

        int r = options_load_config(options, &config, error);
        if (r < 0)
                return r;
        if (options->check_config) {
                puts("The settings are valid.");
                return 0;
        }

        prepare_process();

        _cleanup_(daemon_clear) Daemon daemon = { options, config };
        r = loop_new(&daemon, &event);
        if (r < 0)
                return error_set(error, r, "Cannot set up the event loop: %m");

        r = collector_check_host(error)                                                  ?:
                    store_open(config, &daemon.store, error)                             ?:
                    collector_new(event, config, daemon.store, &daemon.collector, error) ?:
                    server_start(config, daemon.store, events_probes(collector_events(daemon.collector)),
                                 &daemon.server, error);
        if (r < 0)
                return r;

        log_info("Version %s is sampling.", PERFD_VERSION);
        notify_ready(NULL);
        r = sd_event_loop(event);
        sd_notify(false, "STOPPING=1");
        return r < 0 ? error_set(error, r, "The event loop failed: %m") : 0;
}

int main(int argc, char *argv[]) {
        _cleanup_(options_clear) Options options = {};
        Error error;

        int r = options_parse(&options, argc, argv);
        if (r <= 0)
                return r < 0 ? 2 : EXIT_SUCCESS;

        r = run(&options, &error);
        if (r < 0) {
                g_autofree char *text = text_printable(error.message);

                log_error("%s", error.message);
                sd_notifyf(false, "STATUS=%s\nERRNO=%d", text, -r);
                return EXIT_FAILURE;
        }
        return EXIT_SUCCESS;
}
