#include <getopt.h>

#include "common/log.h"
#include "daemon/options.h"
#include "daemon/query/selection.h"

static const char help[] =
        "Usage: perfd [OPTION]...\n"
        "Profile all CPUs of this host, and serve the samples over HTTP.\n"
        "\n"
        "  --config FILE       settings to read (" CONFIG_DEFAULT_PATH ", if it exists)\n"
        "  --listen HOST:PORT  address to serve; may be repeated (127.0.0.1:9100 and [::1]:9100)\n"
        "  --socket PATH       Unix socket to serve (/run/perfd/perfd.sock)\n"
        "  --state-dir DIR     where history and the token are kept (/var/lib/perfd)\n"
        "  --frequency HZ      samples a second on each CPU (49)\n"
        "  --check-config      check the settings, and exit\n"
        "  -h, --help          show this help\n"
        "  --version           show the version\n"
        "\n"
        "A flag beats the file. SIGHUP reads the file again.\n";

/* In the order of the first entries of long_options. */
static const ConfigFlag setting_flags[] = {
        { "--listen", "server", "listen" },
        { "--socket", "server", "socket" },
        { "--state-dir", "history", "state_dir" },
        { "--frequency", "sampling", "frequency" },
};

static const struct option long_options[] = {
        { "listen", required_argument, NULL, 's' },
        { "socket", required_argument, NULL, 's' },
        { "state-dir", required_argument, NULL, 's' },
        { "frequency", required_argument, NULL, 's' },
        { "config", required_argument, NULL, 'c' },
        { "check-config", no_argument, NULL, 'k' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        {},
};

int options_parse(Options *options, int argc, char *argv[]) {
        int index;

        options->flags = g_array_new(false, false, sizeof(ConfigFlag));

        for (int c; (c = getopt_long(argc, argv, "h", long_options, &index)) >= 0;)
                switch (c) {
                case 's': {
                        ConfigFlag flag = setting_flags[index];

                        flag.value = optarg;
                        g_array_append_val(options->flags, flag);
                        break;
                }
                case 'c':
                        options->config_path = optarg;
                        break;
                case 'k':
                        options->check_config = true;
                        break;
                case 'h':
                        fputs(help, stdout);
                        return 0;
                case 'v':
                        puts("perfd " PERFD_VERSION);
                        return 0;
                default:
                        return log_error_errno(EINVAL, "See perfd --help.");
                }

        if (optind < argc)
                return log_error_errno(EINVAL, "Unexpected argument \"%s\". See perfd --help.",
                                       argv[optind]);
        return 1;
}

void options_clear(Options *options) {
        g_clear_pointer(&options->flags, g_array_unref);
}

int options_load_config(const Options *options, Config **ret, Error *error) {
        g_autoptr(Config) config = NULL;

        int r = config_load(options->config_path, (const ConfigFlag *) options->flags->data, options->flags->len, &config, error) ?:
                        selection_check_host_labels(config->labels, error);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&config);
        return 0;
}
