/* perfd's settings: the defaults, then perfd.conf, then the command line. */
#pragma once

#include "common/clock.h"
#include "common/error.h"

#define CONFIG_DEFAULT_PATH "/etc/perfd/perfd.conf"

/* The most events that can be counted as one group. */
#define COUNTER_GROUP_MAX 8

/* Lists are never NULL. A string that is not set is NULL. Sections of free names are lists of
 * "name=value", in the file's order. */
typedef struct Config {
        /* [sampling] */
        uint64_t frequency;
        bool bpf;
        char **include_cgroups, **exclude_cgroups;

        /* [counters] */
        bool hardware_counters, counter_estimates;
        char **counter_events, **counter_cgroups;

        /* [events] */
        char **sampled_events, **off_cpu_cgroups;

        char **probes;

        /* [recorder] */
        char **recorded_events;
        uint64_t recorder_size, recorder_stack_size;

        /* [server] */
        char **listen; /* HOST:PORT */
        bool listen_is_default;
        char *socket;
        char **listen_tls;
        char *tls_certificate, *tls_key;
        char **allowed_hosts;

        /* [history] */
        bool history;
        char *state_dir;
        nsec_t retention;
        uint64_t max_size;

        /* [symbols] */
        bool inlines;
        char **debuginfod_urls;

        /* [push] */
        char *push_url, *push_user, *push_password_file, *push_tenant, *push_ca_file;
        char **push_labels;
        nsec_t push_interval;

        char **labels;
} Config;

/* A setting from the command line. */
typedef struct ConfigFlag {
        const char *flag; /* for messages */
        const char *section, *key, *value;
} ConfigFlag;

/* A NULL path means the default file, which may be absent. */
int config_load(const char *path, const ConfigFlag *flags, size_t n_flags, Config **ret, Error *error);
/* The defaults alone. */
Config *config_new(void);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Splits HOST:PORT, [IPV6]:PORT or :PORT. The host is "" for the last. Either output may be NULL. */
int config_split_address(const char *address, char **ret_host, uint16_t *ret_port);
