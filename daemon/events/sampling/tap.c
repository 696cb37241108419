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

static size_t stack_ring_size(void) {
        return UINT64_C(1) << (g_bit_storage(CLAMP(RINGS_TOTAL / cpu_count_online(), RING_MIN, RING_MAX)) -
                               1);
}

static void complete_attr(Tap *tap, const TapSpec *spec) {
        struct perf_event_attr *attr = &tap->attr;

        /* Not PERF_SAMPLE_PERIOD, with which a software event samples every hit whatever its period. */
        attr->sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CGROUP;
        attr->sample_period = spec->is_probe ? 1 : event_shortest_period(attr);
        /* An event that shared its counter would miss hits. */
        attr->pinned = !spec->is_probe && event_is_hardware(attr);
        attr->exclude_callchain_user = spec->kernel_only;
        attr->write_backward = spec->backward_ring_size > 0;
        if (attr->write_backward && attr->pinned) {
                attr->freq = true;
                attr->sample_freq = RECORDED_HARDWARE_RATE;
        }
        if (!spec->kernel_only) {
                attr->sample_regs_user = ARCH_PERF_REGISTERS;
                attr->sample_stack_user = attr->write_backward ? spec->backward_copy_size : COPY_SIZE;
                attr->sample_type |=
                        PERF_SAMPLE_REGS_USER | (attr->sample_stack_user > 0 ? PERF_SAMPLE_STACK_USER : 0);
        }

        tap->ring_size = spec->backward_ring_size  ?:
                                 spec->kernel_only ? KERNEL_ONLY_RING :
                                                     stack_ring_size();
        stream_complete_attr(attr, tap->ring_size);
}

int tap_open(const TapSpec *spec, Tap **ret, Error *error) {
        _cleanup_close_ int cgroup_fd = -EBADF;
        unsigned n_cpus = cpu_count_possible();
        g_autoptr(Tap) tap = g_malloc0(sizeof(Tap) + n_cpus * sizeof(int));

        if (spec->cgroup_folder) {
                cgroup_fd = open(spec->cgroup_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
                if (cgroup_fd < 0)
                        return error_set(error, errno, "Cannot open the cgroup %s: %m", spec->cgroup_folder);
        }

        tap->attr = spec->attr;
        complete_attr(tap, spec);
        for (unsigned cpu = 0; cpu < n_cpus; cpu++) {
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

        *ret = g_steal_pointer(&tap);
        return 0;
}

void tap_free(Tap *tap) {
        FOREACH_ARRAY (fd, tap->fds, tap->n_cpus)
                fd_close(*fd);
        g_free(tap);
}
