#include <fcntl.h>
#include <sys/ioctl.h>

#include "daemon/events/catalog.h"
#include "daemon/events/sampling/tap.h"
#include "daemon/perf/stream.h"

#define COPY_SIZE (32 * KIB)

/* A record takes the full size of its copy. A big host has smaller rings, and fewer samples a CPU. */
#define RINGS_TOTAL (8 * MIB)
#define RING_MIN (256 * KIB)
#define RING_MAX (2 * MIB)
#define KERNEL_ONLY_RING (64 * KIB)

#define RECORDED_HARDWARE_RATE 997

/* At a period of 1, the kernel would write a sample for each nanosecond until it throttled the event. */
#define TIME_PERIOD_MIN 1000003

static size_t stack_ring_size(void) {
        return UINT64_C(1) << (g_bit_storage(CLAMP(RINGS_TOTAL / cpu_count_online(), RING_MIN, RING_MAX)) -
                               1);
}

static bool is_pinned_to_pmu(const struct perf_event_attr *attr) {
        return attr->pinned && event_is_hardware(attr);
}

static void complete_attr(Tap *tap, const TapSpec *spec) {
        struct perf_event_attr *attr = &tap->attr;

        attr->sample_type =
                PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_CGROUP;
        attr->sample_regs_user = ARCH_PERF_REGISTERS;
        attr->sample_period = spec->counts_time ? TIME_PERIOD_MIN :
                              spec->is_probe    ? 1 :
                                                  event_shortest_period(attr);
        /* With this each hit is one sample, whatever the period and whatever the hit counts for. */
        if (spec->is_probe && spec->backward_ring_size > 0)
                attr->sample_type |= PERF_SAMPLE_PERIOD;
        /* A hardware event that shared its counter would miss hits. The software events of one hit share one
         * sample, to which the first gives its id and its size, and pinned ones come after the counters'
         * own. */
        attr->pinned = event_is_hardware(attr) ? !spec->is_probe : attr->type == PERF_TYPE_SOFTWARE;
        attr->exclude_callchain_user = spec->kernel_only;
        attr->write_backward = spec->backward_ring_size > 0;
        if (attr->write_backward && is_pinned_to_pmu(attr)) {
                attr->freq = true;
                attr->sample_freq = RECORDED_HARDWARE_RATE;
        }
        if (spec->kernel_only)
                attr->sample_type |= PERF_SAMPLE_RAW;
        else
                attr->sample_stack_user = attr->write_backward ? spec->backward_copy_size : COPY_SIZE;
        if (attr->sample_stack_user > 0)
                attr->sample_type |= PERF_SAMPLE_STACK_USER;

        tap->ring_size = spec->backward_ring_size  ?:
                                 spec->kernel_only ? KERNEL_ONLY_RING :
                                                     stack_ring_size();
        stream_complete_attr(attr, tap->ring_size);
}

static Tap *tap_new(const TapSpec *spec) {
        Tap *tap = g_malloc0(sizeof(Tap) + cpu_count_possible() * sizeof(int));

        tap->attr = spec->attr;
        return tap;
}

static int open_on_cpus(Tap *tap, const TapSpec *spec, int cgroup_fd, Error *error) {
        for (unsigned cpu = 0, n_cpus = cpu_count_possible(); cpu < n_cpus; cpu++) {
                int fd = tap->fds[tap->n_cpus++] = event_open(&tap->attr, cpu, cgroup_fd, -EBADF);

                if (fd == -ENODEV)
                        continue;
                if (fd < 0) {
                        if (spec->is_probe)
                                event_explain(fd, spec->name, error);
                        else
                                catalog_explain(fd, spec->name, &tap->attr, error);
                        return fd;
                }
                if (spec->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, spec->filter) < 0)
                        return error_set(error, errno, "The kernel refuses the filter %s of %s: %m",
                                         spec->filter, spec->name);
        }
        return 0;
}

int tap_open(const TapSpec *spec, Tap **ret, Error *error) {
        _cleanup_close_ int cgroup_fd = -EBADF;
        g_autoptr(Tap) tap = tap_new(spec);

        if (spec->cgroup_folder) {
                cgroup_fd = open(spec->cgroup_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
                if (cgroup_fd < 0)
                        return error_set(error, errno, "Cannot open the cgroup %s: %m", spec->cgroup_folder);
        }

        complete_attr(tap, spec);
        int r = open_on_cpus(tap, spec, cgroup_fd, error);
        if (r >= 0 && spec->counts_apart && !is_pinned_to_pmu(&tap->attr)) {
                tap->counter = tap_new(spec);
                tap->counter->attr.disabled = true;
                r = open_on_cpus(tap->counter, spec, cgroup_fd, error);
        }
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&tap);
        return 0;
}

void tap_start_counter(const Tap *tap) {
        for (unsigned cpu = 0; tap->counter && cpu < tap->n_cpus; cpu++)
                if (tap->counter->fds[cpu] >= 0)
                        ioctl(tap->counter->fds[cpu], PERF_EVENT_IOC_ENABLE, 0);
}

uint64_t tap_count(const Tap *tap) {
        const Tap *counted = tap->counter ?: tap;
        uint64_t count = 0, reading[2];

        FOREACH_ARRAY (fd, counted->fds, counted->n_cpus)
                if (*fd >= 0 && read(*fd, reading, sizeof(reading)) > 0)
                        count += reading[0];
        return count;
}

void tap_free(Tap *tap) {
        g_clear_pointer(&tap->counter, tap_free);
        FOREACH_ARRAY (fd, tap->fds, tap->n_cpus)
                fd_close(*fd);
        g_free(tap);
}
