#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "daemon/events/catalog.h"

/* After the kernel's header, whose guard keeps out libpfm4's own copy of it. */
#define __PERFMON_PERF_EVENT_H__ /* NOLINT(bugprone-reserved-identifier) */
#include <perfmon/pfmlib_perf_event.h>

#define PERIOD_MAX 1e12
#define PERIOD_GROWTH_MAX 16
#define SMALL_FACTOR_MAX 100

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

typedef struct GenericEvent {
        const char *name;
        uint32_t type;
        uint64_t config;
        const char *alias;
} GenericEvent;

static const GenericEvent generic_events[] = {
        { "context-switches", SOFTWARE(CONTEXT_SWITCHES), "cs" },
        { "cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "migrations" },
        { "page-faults", SOFTWARE(PAGE_FAULTS), "faults" },
        { "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
        { "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
        { "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
        { "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
        { "cgroup-switches", SOFTWARE(CGROUP_SWITCHES) },
        { "cpu-clock", SOFTWARE(CPU_CLOCK) },
        { "task-clock", SOFTWARE(TASK_CLOCK) },
        { "cycles", HARDWARE(CPU_CYCLES), "cpu-cycles" },
        { "instructions", HARDWARE(INSTRUCTIONS) },
        { "cache-references", HARDWARE(CACHE_REFERENCES) },
        { "cache-misses", HARDWARE(CACHE_MISSES) },
        { "branches", HARDWARE(BRANCH_INSTRUCTIONS), "branch-instructions" },
        { "branch-misses", HARDWARE(BRANCH_MISSES) },
        { "bus-cycles", HARDWARE(BUS_CYCLES) },
        { "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
        { "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), "idle-cycles-frontend" },
        { "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), "idle-cycles-backend" },
};

static const GenericEvent *generic_event_find(const char *name) {
        FOREACH_ARRAY (event, generic_events, G_N_ELEMENTS(generic_events))
                if (g_str_equal(event->name, name) || g_strcmp0(event->alias, name) == 0)
                        return event;
        return NULL;
}

const char *catalog_canonical_name(const char *name) {
        const GenericEvent *event = generic_event_find(name);

        return event ? event->name : name;
}

#define LIBRARY_FUNCTION(library, name) ((typeof(&(name))) dlsym((library), #name))

/* The library's tables take megabytes, so it is loaded for the one look-up. */
static int libpfm_find(const char *name, struct perf_event_attr *ret, Error *error) {
        struct perf_event_attr attr = { .size = sizeof(attr) };
        pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };

        void *library = dlopen("libpfm.so.4", RTLD_NOW);
        if (!library)
                return error_set(error, EINVAL,
                                 "%s is not one of perf's generic events, and other names need libpfm4: %s",
                                 name, dlerror());

        int r = LIBRARY_FUNCTION(library, pfm_initialize)() ?:
                        LIBRARY_FUNCTION(library, pfm_get_os_event_encoding)(name, PFM_PLM0 | PFM_PLM3,
                                                                             PFM_OS_PERF_EVENT, &request);
        if (r != PFM_SUCCESS)
                r = error_set(
                        error, EINVAL,
                        "%s is not an event of this machine (libpfm4: %s); `perf list` shows the names",
                        name, LIBRARY_FUNCTION(library, pfm_strerror)(r));
        else
                *ret = (struct perf_event_attr){ .type = attr.type,
                                                 .config = attr.config,
                                                 .config1 = attr.config1,
                                                 .config2 = attr.config2,
                                                 .exclude_user = attr.exclude_user,
                                                 .exclude_kernel = attr.exclude_kernel };

        LIBRARY_FUNCTION(library, pfm_terminate)();
        dlclose(library);
        return r;
}

int catalog_find(const char *name, struct perf_event_attr *ret, Error *error) {
        static pthread_mutex_t libpfm_lock = PTHREAD_MUTEX_INITIALIZER;
        const GenericEvent *event = generic_event_find(name);
        guint64 raw;

        if (event) {
                *ret = (struct perf_event_attr){ .type = event->type, .config = event->config };
                return 0;
        }
        if (name[0] == 'r' && g_ascii_string_to_unsigned(name + 1, 16, 0, UINT64_MAX, &raw, NULL)) {
                *ret = (struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = raw };
                return 0;
        }

        pthread_mutex_lock(&libpfm_lock);
        int r = libpfm_find(name, ret, error);
        pthread_mutex_unlock(&libpfm_lock);
        return r;
}

int catalog_explain(int r, const char *name, const struct perf_event_attr *attr, Error *error) {
        if (!event_is_hardware(attr) || (r != -ENOENT && r != -EOPNOTSUPP))
                return event_explain(r, name, error);

        error_format(error, r,
                     "The kernel refuses %s: %m. This machine has no PMU, or one that cannot %s this event.",
                     name, attr->sample_period > 0 ? "sample" : "count");
        return -EOPNOTSUPP;
}

static bool has_small_factor(uint64_t n) {
        for (uint64_t factor = 2; factor <= SMALL_FACTOR_MAX && factor < n; factor++)
                if (n % factor == 0)
                        return true;
        return false;
}

uint64_t period_near(double wanted) {
        if (!(wanted > 1))
                return 1;

        /* Not 2: a task and the idle task take turns. */
        uint64_t period = (uint64_t) CLAMP(wanted, 3, PERIOD_MAX);
        while (has_small_factor(period))
                period++;
        return period;
}

/* A hardware counter that interrupts too often is throttled, and then stops counting. */
uint64_t event_shortest_period(const struct perf_event_attr *attr) {
        if (!event_is_hardware(attr))
                return event_is_clock(attr) ? 1000003 : 1;
        if (attr->type == PERF_TYPE_HARDWARE &&
            (attr->config == PERF_COUNT_HW_CACHE_MISSES || attr->config == PERF_COUNT_HW_BRANCH_MISSES))
                return 100003;
        return 1000003;
}

uint64_t
period_adapt(uint64_t period, uint64_t n_hits, nsec_t elapsed, unsigned per_second, uint64_t shortest) {
        double wanted = (double) n_hits * NSEC_PER_SEC / (double) MAX(elapsed, 1) / per_second;

        /* A change interrupts the CPU, so small ones are not made. */
        if (wanted > (double) period / 2 && wanted < MAX((double) period * 1.5, 2))
                return period;
        /* A short burst says little of what follows, and must not leave a period that hides the rest of it.
         */
        return period_near(MAX(MIN(wanted, (double) period * PERIOD_GROWTH_MAX), (double) shortest));
}
