#include <string.h>

#include "common/parse.h"
#include "daemon/config/keys.h"
#include "daemon/config/probe-spec.h"

int config_split_address(const char *address, char **ret_host, uint16_t *ret_port) {
        const char *colon = strrchr(address, ':');
        uint64_t port;

        if (!colon || parse_unsigned(colon + 1, 1, UINT16_MAX, &port) < 0)
                return -EINVAL;

        size_t length = colon - address;
        if (address[0] == '[' && colon[-1] == ']') {
                address++;
                length -= 2;
        } else if (strcspn(address, ":[]/") < length)
                return -EINVAL;

        if (ret_host)
                *ret_host = g_strndup(address, length);
        if (ret_port)
                *ret_port = port;
        return 0;
}

static bool is_address(const char *word) {
        return config_split_address(word, NULL, NULL) >= 0;
}

static bool is_absolute(const char *word) {
        return word[0] == '/';
}

static bool is_url(const char *word) {
        const char *scheme = g_uri_peek_scheme(word);

        return g_uri_is_valid(word, G_URI_FLAGS_NONE, NULL) &&
               g_strv_contains((const char *[]){ "http", "https", NULL }, scheme);
}

static bool is_label_name(const char *word) {
        return g_regex_match_simple("^[a-z][a-z0-9_]{0,62}$", word, 0, 0);
}

static bool is_event_group(const char *word) {
        g_auto(GStrv) names = g_strsplit(word, "+", -1);

        STRV_FOREACH (name, names)
                if (!event_name_is_valid(*name))
                        return false;
        return g_strv_length(names) <= COUNTER_GROUP_MAX;
}

#define FIELD(name) offsetof(Config, name)
#define ADDRESSES "a list of HOST:PORT, such as 127.0.0.1:9100 [::1]:9100", .is_valid = is_address
#define CGROUPS "a list of cgroup paths, such as /system.slice", .is_valid = is_absolute
#define FILE_PATH "an absolute path", .is_valid = is_absolute
#define LABEL_NAMES "made of letters, digits and _, starting with a letter", .is_valid = is_label_name

const ConfigKey config_keys[] = {
        { "sampling", "frequency", VALUE_NUMBER, FIELD(frequency), "49", "a whole number from 1 to 10000", 1,
          10000 },
        { "sampling", "bpf", VALUE_BOOLEAN, FIELD(bpf), "yes", "yes or no" },
        { "sampling", "include_cgroups", VALUE_LIST, FIELD(include_cgroups), "", CGROUPS },
        { "sampling", "exclude_cgroups", VALUE_LIST, FIELD(exclude_cgroups), "", CGROUPS },

        { "counters", "events", VALUE_LIST, FIELD(counter_events), "",
          "a list of events, with + between those of one group, such as "
          "L1-dcache-loads+L1-dcache-load-misses",
          .is_valid = is_event_group },
        { "counters", "cgroups", VALUE_LIST, FIELD(counter_cgroups), "", CGROUPS },
        { "counters", "hardware", VALUE_BOOLEAN, FIELD(hardware_counters), "yes", "yes or no" },
        { "counters", "estimates", VALUE_BOOLEAN, FIELD(counter_estimates), "yes", "yes or no" },

        { "events", "sample", VALUE_LIST, FIELD(sampled_events), "",
          "a list of events, such as page-faults cycles", .is_valid = event_name_is_valid },
        { "events", "off_cpu_cgroups", VALUE_LIST, FIELD(off_cpu_cgroups), "", CGROUPS },

        { "probes", NULL, VALUE_PAIRS, FIELD(probes), "", LABEL_NAMES },

        { "recorder", "events", VALUE_LIST, FIELD(recorded_events), "",
          "a list of events and names from [probes]", .is_valid = event_name_is_valid },
        { "recorder", "size", VALUE_SIZE, FIELD(recorder_size), "2M", "a size from 64K to 64M", 64 * KIB,
          64 * MIB },
        { "recorder", "stack_size", VALUE_SIZE, FIELD(recorder_stack_size), "4K", "a size from 0 to 32K", 0,
          32 * KIB },

        { "server", "listen", VALUE_LIST, FIELD(listen), "127.0.0.1:9100 [::1]:9100", ADDRESSES },
        { "server", "socket", VALUE_STRING, FIELD(socket), "/run/perfd/perfd.sock", "a path", .min = 1 },
        { "server", "listen_tls", VALUE_LIST, FIELD(listen_tls), "", ADDRESSES },
        { "server", "tls_certificate", VALUE_STRING, FIELD(tls_certificate), "", FILE_PATH },
        { "server", "tls_key", VALUE_STRING, FIELD(tls_key), "", FILE_PATH },
        { "server", "allowed_hosts", VALUE_LIST, FIELD(allowed_hosts), "", "a list of host names" },

        { "history", "enabled", VALUE_BOOLEAN, FIELD(history), "yes", "yes or no" },
        { "history", "state_dir", VALUE_STRING, FIELD(state_dir), "/var/lib/perfd", "a path", .min = 1 },
        { "history", "retention", VALUE_DURATION, FIELD(retention), "7d",
          "a time from 1m to 3650d, such as 36h", NSEC_PER_MINUTE, 3650 * NSEC_PER_DAY },
        { "history", "max_size", VALUE_SIZE, FIELD(max_size), "1G", "a size of at least 1M, such as 512M",
          MIB, INT64_MAX },

        { "symbols", "inlines", VALUE_BOOLEAN, FIELD(inlines), "yes", "yes or no" },
        { "symbols", "debuginfod_urls", VALUE_LIST, FIELD(debuginfod_urls), "",
          "a list of http or https URLs", .is_valid = is_url },

        { "push", "url", VALUE_STRING, FIELD(push_url), "", "an http or https URL", .is_valid = is_url },
        { "push", "user", VALUE_STRING, FIELD(push_user), "", "a name" },
        { "push", "password_file", VALUE_STRING, FIELD(push_password_file), "", FILE_PATH },
        { "push", "tenant", VALUE_STRING, FIELD(push_tenant), "", "a name" },
        { "push", "ca_file", VALUE_STRING, FIELD(push_ca_file), "", FILE_PATH },
        { "push", "labels", VALUE_LIST, FIELD(push_labels), "service_name host k8s_namespace workload image",
          LABEL_NAMES },
        { "push", "interval", VALUE_DURATION, FIELD(push_interval), "60s", "a time from 1s to 10m",
          NSEC_PER_SEC, 10 * NSEC_PER_MINUTE },

        { "labels", NULL, VALUE_PAIRS, FIELD(labels), "", LABEL_NAMES },
        {},
};

static void strv_take(char ***strv, char *item) {
        size_t n = g_strv_length(*strv);

        *strv = g_renew(char *, *strv, n + 2);
        (*strv)[n] = item;
        (*strv)[n + 1] = NULL;
}

static int
assign_pair(const ConfigKey *key, char ***pairs, const char *name, const char *value, Error *error) {
        g_autofree char *prefix = g_strconcat(name, "=", NULL);

        if (!key->is_valid(name))
                return error_set(error, EINVAL, "a name in [%s] must be %s, not \"%s\"", key->section,
                                 key->expected, name);
        if (!*value)
                return error_set(error, EINVAL, "%s has no value", name);
        STRV_FOREACH (pair, *pairs)
                if (g_str_has_prefix(*pair, prefix))
                        return error_set(error, EINVAL, "%s is set twice", name);

        strv_take(pairs, g_strconcat(prefix, value, NULL));
        return 0;
}

static bool assign_list(const ConfigKey *key, char ***list, const char *value) {
        g_auto(GStrv) words = parse_list(value);

        STRV_FOREACH (word, words) {
                if (key->is_valid && !key->is_valid(*word))
                        return false;
                if (!g_strv_contains((const char *const *) *list, *word))
                        strv_take(list, g_strdup(*word));
        }
        return true;
}

static bool assign_string(const ConfigKey *key, char **string, const char *value) {
        if (strlen(value) < key->min || (*value && key->is_valid && !key->is_valid(value)))
                return false;

        g_free(*string);
        *string = *value ? g_strdup(value) : NULL;
        return true;
}

static bool is_in_range(const ConfigKey *key, const uint64_t *number) {
        return *number >= key->min && *number <= key->max;
}

int config_key_assign(
        const ConfigKey *key, Config *config, const char *name, const char *value, Error *error) {
        void *field = (char *) config + key->offset;
        bool valid = false;

        switch (key->type) {
        case VALUE_BOOLEAN:
                valid = parse_boolean(value, field) >= 0;
                break;
        case VALUE_NUMBER:
                valid = parse_unsigned(value, key->min, key->max, field) >= 0;
                break;
        case VALUE_SIZE:
                valid = parse_size(value, field) >= 0 && is_in_range(key, field);
                break;
        case VALUE_DURATION:
                valid = parse_duration(value, field) >= 0 && is_in_range(key, field);
                break;
        case VALUE_STRING:
                valid = assign_string(key, field, value);
                break;
        case VALUE_LIST:
                valid = assign_list(key, field, value);
                break;
        case VALUE_PAIRS:
                return assign_pair(key, field, name, value, error);
        }

        if (valid)
                return 0;
        /* A URL can hold a password. */
        if (key->is_valid == is_url)
                return error_set(error, EINVAL, "%s must be %s", name, key->expected);
        return error_set(error, EINVAL, "%s must be %s, not \"%s\"", name, key->expected, value);
}

void config_key_clear(const ConfigKey *key, Config *config) {
        void *field = (char *) config + key->offset;

        if (key->type == VALUE_STRING)
                g_clear_pointer((char **) field, g_free);
        else if (key->type == VALUE_LIST || key->type == VALUE_PAIRS)
                g_clear_pointer((char ***) field, g_strfreev);
}
