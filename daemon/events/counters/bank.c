#include <sys/ioctl.h>

#include "daemon/events/counters/bank.h"

/* One read takes a whole group, at one moment. */
#define GROUP_FORMAT (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

typedef struct GroupReading {
        uint64_t n;
        nsec_t enabled, running;
        uint64_t values[COUNTER_GROUP_MAX];
} GroupReading;

Gain gain_scaled(uint64_t raw, nsec_t enabled, nsec_t running) {
        uint64_t value =
                running > 0 ? (uint64_t) ((unsigned __int128) raw * MAX(enabled, running) / running) : 0;

        return (Gain){ raw, value, enabled, running };
}

void gain_add(Gain *sum, Gain gain) {
        sum->raw += gain.raw;
        sum->value += gain.value;
        sum->enabled += gain.enabled;
        sum->running += gain.running;
}

void gain_store(Gain gain, Store *store, CounterReading reading) {
        if (gain.enabled == 0)
                return;

        reading.raw = gain.raw;
        reading.value = gain.value;
        reading.enabled = gain.enabled;
        reading.running = gain.running;
        store_add_counter(store, &reading);
}

static int
open_sampling(struct perf_event_attr attr, unsigned cpu, int group_fd, const BankSampling *sampling) {
        attr.sample_type = sampling->sample_type;
        attr.sample_id_all = true;

        _cleanup_close_ int fd = event_open(&attr, cpu, -EBADF, group_fd);
        if (fd < 0)
                return fd;
        return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampling->ring_fd) < 0 ? -errno : fd_take(&fd);
}

static Counter counter_open(struct perf_event_attr attr,
                            unsigned cpu,
                            int cgroup_fd,
                            int group_fd,
                            const BankSampling *sampling) {
        Counter counter = { .fd = -EBADF, .sampling_fd = -EBADF, .leads = group_fd < 0 };

        attr.read_format = GROUP_FORMAT;
        /* A group has one clock, and so has a ring. */
        attr.use_clockid = true;
        attr.clockid = CLOCK_MONOTONIC;

        /* In a flood, the kernel may throttle a software event as its period leaves 1, and then its whole
         * group stops counting. So the samples of one that starts there come from a twin. */
        if (attr.sample_period == 1)
                counter.sampling_fd = open_sampling(attr, cpu, -EBADF, sampling);
        attr.disabled = counter.leads;
        if (attr.sample_period > 1)
                counter.fd = counter.sampling_fd = open_sampling(attr, cpu, group_fd, sampling);

        /* Also for a PMU with no interrupt, which can still count. */
        attr.sample_period = 0;
        if (counter.fd < 0)
                counter.fd = event_open(&attr, cpu, cgroup_fd, group_fd);
        if (counter.fd < 0)
                counter.sampling_fd = fd_close(counter.sampling_fd);
        if (counter.sampling_fd >= 0)
                ioctl(counter.sampling_fd, PERF_EVENT_IOC_ID, &counter.id);
        return counter;
}

Bank *bank_open(const CounterPlan *plan, unsigned cpu, int cgroup_fd, const BankSampling *sampling) {
        Bank *bank = g_malloc(sizeof(Bank) + plan->n * sizeof(Counter));
        int group_fd = -EBADF;

        bank->n = plan->n;
        for (size_t i = 0; i < plan->n; i++) {
                struct perf_event_attr attr = plan->counters[i].attr;
                Counter *counter = &bank->counters[i];

                attr.sample_period = sampling ? sampling->periods[i] : 0;
                if (plan->counters[i].leads)
                        group_fd = -EBADF;
                if (sampling && sampling->left_out == &plan->counters[i]) {
                        *counter = (Counter){ .fd = -EBADF, .sampling_fd = -EBADF };
                        continue;
                }

                *counter = counter_open(attr, cpu, cgroup_fd, group_fd, sampling);
                /* The group may be too large for the PMU. */
                if (counter->fd == -EINVAL && group_fd >= 0)
                        *counter = counter_open(attr, cpu, cgroup_fd, -EBADF, sampling);
                if (counter->fd >= 0 && counter->leads)
                        group_fd = counter->fd;
        }

        FOREACH_ARRAY (counter, bank->counters, bank->n)
                if (counter->fd >= 0 && counter->leads)
                        ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
        return bank;
}

void bank_free(Bank *bank) {
        FOREACH_ARRAY (counter, bank->counters, bank->n) {
                if (counter->sampling_fd != counter->fd)
                        fd_close(counter->sampling_fd);
                fd_close(counter->fd);
        }
        g_free(bank);
}

void bank_read(Bank *bank, Gain *gains) {
        GroupReading reading = {};
        size_t member = 0;

        for (size_t i = 0; i < bank->n; i++) {
                Counter *counter = &bank->counters[i];

                if (counter->fd < 0)
                        continue;
                if (counter->leads) {
                        member = 0;
                        if (read(counter->fd, &reading, sizeof(reading)) <= 0)
                                reading.n = 0;
                }
                /* A CPU that goes offline breaks up its groups. */
                if (member >= reading.n)
                        continue;

                Gain total = { .raw = reading.values[member++],
                               .enabled = reading.enabled,
                               .running = reading.running };
                gain_add(&gains[i],
                         gain_scaled(total.raw - counter->total.raw, total.enabled - counter->total.enabled,
                                     total.running - counter->total.running));
                counter->total = total;
        }
}
