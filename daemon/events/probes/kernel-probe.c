/* kprobes, tracepoints and the function tracer. */
#include <fnmatch.h>
#include <string.h>

#include "common/near.h"
#include "daemon/events/probes/place.h"
#include "daemon/events/probes/tracefs.h"

/* Returns how many of the kernel's functions match. Fails, with near names, if none does. */
static int count_functions(const char *pattern, Error *error) {
        g_autoptr(GString) letters = g_string_new(pattern);
        g_autofree char *line = NULL;
        size_t allocated = 0;
        int n = 0;

        g_autoptr(FILE) file = fopen("/proc/kallsyms", "re");
        if (!file)
                return error_set(error, errno, "cannot read /proc/kallsyms: %m");

        g_string_replace(letters, "*", "", 0);
        NearNames near = { letters->str };

        /* ffffffffc0123000 t ext4_iget	[ext4] */
        while (getline(&line, &allocated, file) > 0) {
                char *type = strchrnul(line, ' '), *name = type + 3;

                if (strnlen(type, 4) < 4 || !strchr("tTwW", type[1]) || g_str_has_prefix(name, "__pfx_"))
                        continue;
                name[strcspn(name, "\t\n")] = '\0';
                n += fnmatch(pattern, name, 0) == 0;
                if (n == 0)
                        near_names_offer(&near, name);
        }

        g_autofree char *names = near_names_finish(&near);
        return n     ?:
                       error_set(error, ENOENT, "the kernel has no function %s%s%s", pattern,
                                 *names ? NEAR_NAMES_INTRO : "", names);
}

static int explain_protected(const ProbeSpec *spec, Error *error) {
        return error_set(error, EINVAL, "the kernel does not allow %s to be probed; try one of its callers",
                         spec->symbol);
}

int place_kprobe(Placing *placing, Tap **ret, Error *error) {
        const ProbeSpec *spec = placing->spec;

        int r = probe_pmu_select("kprobe", spec->kind == PROBE_KRETPROBE, &placing->tap.attr, error);
        if (r < 0)
                return r;

        placing->tap.attr.kprobe_func = (uintptr_t) spec->symbol;
        r = tap_open(&placing->tap, ret, error);
        if (r != -ENOENT && r != -EINVAL && r != -EADDRNOTAVAIL)
                return r;

        int n = count_functions(spec->symbol, error);
        if (n < 0)
                return n;
        if (r == -EADDRNOTAVAIL)
                return error_set(error, r,
                                 "the kernel has %d functions named %s; function:%s takes them all", n,
                                 spec->symbol, spec->symbol);
        return explain_protected(spec, error);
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

        placing->tap.counts_time =
                g_str_equal(spec->place, "sched") && g_str_has_prefix(spec->symbol, "sched_stat_");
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

        /* First, because the kernel patches all its functions for each event until it has the filter. */
        r = count_functions(placing->spec->symbol, error);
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
        return r == -EINVAL ? explain_protected(placing->spec, error) : r;
}
