/* perfd-synthetic: perfd's store and server on made-up samples, with no collector. */
#include <signal.h>
#include <stdlib.h>

#include "common/log.h"
#include "daemon/api/server.h"
#include "daemon/status/status.h"
#include "tests/generator/generator.h"
#include "tests/unit/api/scene.h"

static char *config_path, *socket_path, *state_dir, *address;
static gint64 scene_start;
static int n_wide, n_crowd, n_containers;
static double busy_cpus = 2;

static const GOptionEntry options[] = {
        { "config", 0, 0, G_OPTION_ARG_FILENAME, &config_path, "As for perfd", "FILE" },
        { "socket", 0, 0, G_OPTION_ARG_FILENAME, &socket_path, "As for perfd; required", "PATH" },
        { "state-dir", 0, 0, G_OPTION_ARG_FILENAME, &state_dir, "As for perfd; required", "DIR" },
        { "listen", 0, 0, G_OPTION_ARG_STRING, &address, "As for perfd", "HOST:PORT" },
        { "scene", 0, 0, G_OPTION_ARG_INT64, &scene_start, "Start at this Unix time (four minutes ago)",
          "SECONDS" },
        { "wide", 0, 0, G_OPTION_ARG_INT, &n_wide, "Open the scene with this many more stacks", "N" },
        { "crowd", 0, 0, G_OPTION_ARG_INT, &n_crowd, "Open the scene with this many more cgroups", "N" },
        { "containers", 0, 0, G_OPTION_ARG_INT, &n_containers,
          "Play a generated host with this many containers instead", "N" },
        { "busy", 0, 0, G_OPTION_ARG_DOUBLE, &busy_cpus, "Keep this many of its CPUs busy (2)", "N" },
        {},
};

static int settings_load(Config **ret, Error *error) {
        const ConfigFlag flags[] = {
                { "--socket", "server", "socket", socket_path },
                { "--state-dir", "history", "state_dir", state_dir },
                { "--listen", "server", "listen", address },
        };

        if (!socket_path || !state_dir)
                return error_set(error, EINVAL, "--socket and --state-dir are required");
        return config_load(config_path ?: "/dev/null", flags, address ? 3 : 2, ret, error);
}

static void play_until_now(Store *store, Generator *generator) {
        static nsec_t next;
        nsec_t start = scene_start * NSEC_PER_SEC;

        if (next == 0) {
                next = start;
                scene_add_wide(store, start, n_wide);
                scene_add_crowd(store, start, n_crowd);
        }
        for (; next + NSEC_PER_SEC <= clock_now(CLOCK_REALTIME); next += NSEC_PER_SEC)
                if (generator)
                        generator_feed(generator, store, next, next + NSEC_PER_SEC);
                else
                        scene_play_second(store, start, next);
        status_heartbeat();
}

static int run(Error *error) {
        g_autoptr(Config) config = NULL;
        g_autoptr(Store) store = NULL;
        g_autoptr(Server) server = NULL;
        g_autoptr(Generator) generator = n_containers > 0 ?
                                                 generator_new((HostModel){ 1, (unsigned) busy_cpus * 2 + 2,
                                                                            busy_cpus, 49, n_containers }) :
                                                 NULL;
        sigset_t signals;

        sigemptyset(&signals);
        sigaddset(&signals, SIGHUP);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGTERM);
        sigprocmask(SIG_BLOCK, &signals, NULL);

        int r = settings_load(&config, error);
        if (r >= 0)
                r = store_open(config, &store, error);
        if (r < 0)
                return r;

        play_until_now(store, generator);
        r = server_start(config, store, NULL, &server, error);

        while (r >= 0) {
                play_until_now(store, generator);

                int signal =
                        sigtimedwait(&signals, NULL, &(struct timespec){ .tv_nsec = 200 * NSEC_PER_MSEC });
                if (signal == SIGINT || signal == SIGTERM)
                        break;
                if (signal != SIGHUP)
                        continue;

                g_clear_pointer(&config, config_free);
                r = settings_load(&config, error);
                if (r >= 0) {
                        store_reload(store, config);
                        server_reload(server, config);
                }
        }
        return r;
}

int main(int argc, char **argv) {
        g_autoptr(GOptionContext) context = g_option_context_new("- serve made-up samples");
        g_autoptr(GError) failure = NULL;
        Error error;

        scene_start = clock_now(CLOCK_REALTIME) / NSEC_PER_MINUTE * 60 - 240;
        g_option_context_add_main_entries(context, options, NULL);

        int r = g_option_context_parse(context, &argc, &argv, &failure) ?
                        run(&error) :
                        error_set(&error, EINVAL, "%s", failure->message);
        if (r < 0)
                log_error("%s", error.message);
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
