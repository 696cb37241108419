#include <string.h>

#include "daemon/events/catalog.h"
#include "daemon/events/probes/place.h"

/* The number in one of the PMU's files. */
static int pmu_read(const char *pmu, const char *name, uint64_t *ret) {
        g_autofree char *path = g_build_filename("/sys/bus/event_source/devices", pmu, name, NULL),
                        *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL))
                return -ENOENT;
        *ret = g_ascii_strtoull(text + strcspn(text, G_CSET_DIGITS), NULL, 10);
        return 0;
}

int probe_pmu_select(const char *pmu, bool on_return, struct perf_event_attr *attr, Error *error) {
        uint64_t type, return_bit;

        if (pmu_read(pmu, "type", &type) < 0 || pmu_read(pmu, "format/retprobe", &return_bit) < 0) {
                g_autofree char *option = g_ascii_strup(pmu, -1);

                return error_set(error, EOPNOTSUPP, "this kernel has no %ss; it needs CONFIG_%s_EVENTS", pmu,
                                 option);
        }

        attr->type = type;
        attr->config = (uint64_t) on_return << return_bit;
        return 0;
}

static int place_event(Placing *placing, const char *name, Tap **ret, Error *error) {
        placing->tap.is_probe = false;
        return catalog_find(name, &placing->tap.attr, error) ?: tap_open(&placing->tap, ret, error);
}

int place_probe(Placing *placing, Tap **ret, Error *error) {
        placing->tap.is_probe = true;

        switch (placing->spec->kind) {
        case PROBE_UPROBE:
        case PROBE_URETPROBE:
                return place_uprobe(placing, ret, error);
        case PROBE_KPROBE:
        case PROBE_KRETPROBE:
                return place_kprobe(placing, ret, error);
        case PROBE_TRACEPOINT:
                return place_tracepoint(placing, ret, error);
        case PROBE_FUNCTION:
                return place_function_probe(placing, ret, error);
        case PROBE_OFF_CPU: /* The recorder keeps the moments at which threads leave the CPU. */
                return place_event(placing, "context-switches", ret, error);
        default:
                return place_event(placing, placing->spec->symbol, ret, error);
        }
}
