/* kprobes, tracepoints and the function tracer. */
#include <fnmatch.h>
#include <string.h>

#include "common/near.h"
#include "daemon/events/probes/place.h"
#include "daemon/events/probes/tracefs.h"

/* What /proc/kallsyms says of a pattern, which tells why the kernel refused it. */
typedef struct Census {
        unsigned n_matches;
        char *near;
} Census;

static void census_clear(Census *census) {
        g_free(census->near);
}

static Census census_take(const char *pattern) {
        g_autoptr(FILE) file = fopen("/proc/kallsyms", "re");
        g_autoptr(GString) letters = g_string_new(pattern);
        g_autofree char *line = NULL;
        size_t allocated = 0;
        Census census = {};

        g_string_replace(letters, "*", "", 0);
        NearNames near = { letters->str };

        while (file && getline(&line, &allocated, file) > 0) {
                char type, name[512];

                if (sscanf(line, "%*s %c %511s", &type, name) != 2 || !strchr("tTwW", type) ||
                    g_str_has_prefix(name, "__pfx_"))
                        continue;
                census.n_matches += fnmatch(pattern, name, 0) == 0;
                near_names_offer(&near, name);
        }
        census.near = near_names_finish(&near);
        return census;
}

/* Leaves the error as it is where the name is not the cause. */
static int explain_function(int r, const ProbeSpec *spec, Error *error) {
        if (r != -ENOENT && r != -EINVAL && r != -EADDRNOTAVAIL)
                return r;

        _cleanup_(census_clear) Census census = census_take(spec->symbol);
        if (census.n_matches == 0)
                return error_set(error, ENOENT, "the kernel has no function %s%s%s", spec->symbol,
                                 *census.near ? NEAR_NAMES_INTRO : "", census.near);
        if (r == -EADDRNOTAVAIL)
                return error_set(error, r,
                                 "the kernel has %u functions named %s; function:%s takes them all",
                                 census.n_matches, spec->symbol, spec->symbol);
        return error_set(error, r, "the kernel does not allow %s to be probed; try one of its callers",
                         spec->symbol);
}

int place_kprobe(Placing *placing, Tap **ret, Error *error) {
        const ProbeSpec *spec = placing->spec;

        int r = probe_pmu_select("kprobe", spec->kind == PROBE_KRETPROBE, &placing->tap.attr, error);
        if (r < 0)
                return r;

        placing->tap.attr.kprobe_func = (uintptr_t) spec->symbol;
        return explain_function(tap_open(&placing->tap, ret, error), spec, error);
}

static int select_tracepoint(TapSpec *tap, const char *group, const char *name, Error *error) {
        uint64_t id;

        int r = tracefs_event_id(group, name, &id, error);
        if (r < 0)
                return r;

        tap->attr.type = PERF_TYPE_TRACEPOINT;
        tap->attr.config = id;
        return 0;
}

int place_tracepoint(Placing *placing, Tap **ret, Error *error) {
        const ProbeSpec *spec = placing->spec;

        /* With no filter, ftrace:function would take every call in the kernel. */
        if (g_str_equal(spec->place, "ftrace"))
                return error_set(error, EINVAL,
                                 "the group ftrace holds no tracepoints; write function:GLOB");
        return select_tracepoint(&placing->tap, spec->place, spec->symbol, error) ?:
                       tap_open(&placing->tap, ret, error);
}

/* Each event has a filter of its own in the function tracer, so it sees no other probe's hits. */
int place_function_probe(Placing *placing, Tap **ret, Error *error) {
        g_autofree char *filter = g_strconcat("ip == ", placing->spec->symbol, NULL);
        TapSpec tap = placing->tap;

        int r = select_tracepoint(&tap, "ftrace", "function", error);
        if (r == -ENOENT)
                return error_set(error, EOPNOTSUPP,
                                 "this kernel has no function tracer; it needs CONFIG_FUNCTION_TRACER");
        if (r < 0)
                return r;

        tap.filter = filter;
        tap.kernel_only = true;
        r = tap_open(&tap, ret, error);
        if (r == -EPERM)
                return error_set(
                        error, r,
                        "the kernel refuses its function tracer: %m. It needs CAP_PERFMON, and is off "
                        "under lockdown or where kernel.ftrace_enabled is 0");
        return explain_function(r, placing->spec, error);
}
