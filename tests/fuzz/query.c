/* Lines of NAME=VALUE, as a query's parameters. Each value also goes to the parsers of single values. */

#include "common/parse.h"
#include "daemon/query/selection.h"
#include "daemon/query/timestamp.h"
#include "tests/fuzz/fuzz.h"

#define NOW (INT64_C(1700000000) * NSEC_PER_SEC)
#define PARAMETERS_MAX 8

static Store *empty_store(void) {
        static Store *store;

        if (!store) {
                g_autoptr(Config) config = config_new();

                config->history = false;
                g_assert(store_open(config, &store, NULL) >= 0);
        }
        return store;
}

static void parse_value(const char *text) {
        g_autoptr(GArray) terms = NULL;
        uint64_t number;
        nsec_t time;
        Error error = {};

        g_assert(selector_parse(text, &terms, &error) >= 0 || error.message[0]);
        timestamp_parse(text, NOW, &time);
        g_assert(parse_duration(text, &time) < 0 || time >= 0);
        g_assert(parse_unsigned(text, 1, 1000, &number) < 0 || (number >= 1 && number <= 1000));
        parse_size(text, &number);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autofree char *text = g_strndup((const char *) data, size);
        g_auto(GStrv) lines = g_strsplit(text, "\n", PARAMETERS_MAX);
        g_autoptr(Selection) single = NULL, selection = NULL, base = NULL;
        Parameter parameters[PARAMETERS_MAX];
        Error error = {};
        size_t n = 0;

        STRV_FOREACH (line, lines) {
                char *value = *line;
                const char *name = strsep(&value, "=");

                parameters[n++] = (Parameter){ name, value ?: "" };
                parse_value(value ?: name);
        }

        g_assert(selection_parse(empty_store(), parameters, n, NOW, &single, &error) >= 0 ||
                 error.message[0]);
        g_assert(!single || single->from <= single->until);
        selection_parse_pair(empty_store(), parameters, n, NOW, &selection, &base, &error);
        return 0;
}
