#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "daemon/perf/copier.h"
#include "daemon/perf/ring.h"
#include "tests/bench/scale/kernel.h"

#define FDS_MAX 65536

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap names them. */
#define WRAP(name) typeof(name) __real_##name, __wrap_##name
WRAP(cpu_count_possible);
WRAP(cpu_count_online);
WRAP(event_open);
WRAP(ring_map);
WRAP(ioctl);
WRAP(read);
WRAP(tgkill);
WRAP(copier_new);
WRAP(copier_complete);

static unsigned n_fake_cpus;
static FakeCpu *cpus;
static FakeEvent *events[FDS_MAX];
static size_t copy_ring_size;
static _Atomic int64_t unread_copies;

FakeCpu *kernel_pretend(unsigned n_cpus) {
        n_fake_cpus = n_cpus;
        cpus = g_new0(FakeCpu, n_cpus);
        FOREACH_ARRAY (cpu, cpus, n_cpus)
                cpu->counters = g_ptr_array_new();
        return cpus;
}

static FakeEvent *event_of(int fd) {
        return fd >= 0 && fd < FDS_MAX ? events[fd] : NULL;
}

double event_rate(const FakeEvent *event) {
        static const double hardware[] = { [PERF_COUNT_HW_CPU_CYCLES] = 3e9,
                                           [PERF_COUNT_HW_INSTRUCTIONS] = 4e9,
                                           [PERF_COUNT_HW_CACHE_MISSES] = 1e7,
                                           [PERF_COUNT_HW_BRANCH_MISSES] = 2e7 };
        static const double software[] = { [PERF_COUNT_SW_CONTEXT_SWITCHES] = 5000,
                                           [PERF_COUNT_SW_CPU_MIGRATIONS] = 300,
                                           [PERF_COUNT_SW_PAGE_FAULTS_MIN] = 10000,
                                           [PERF_COUNT_SW_PAGE_FAULTS_MAJ] = 0.1,
                                           [PERF_COUNT_SW_DUMMY] = 0 };

        return (event->attr.type == PERF_TYPE_HARDWARE ? hardware : software)[event->attr.config];
}

bool event_write(FakeEvent *event, uint32_t type, uint16_t misc, uint64_t *words, size_t n_words) {
        struct perf_event_header header = { type, misc, n_words * sizeof(uint64_t) };
        FakeEvent *owner = event->output ?: event;
        uint64_t *data = (uint64_t *) ((uint8_t *) owner->control + getpagesize());
        uint64_t head = owner->control->data_head;

        if (head + header.size - __atomic_load_n(&owner->control->data_tail, __ATOMIC_ACQUIRE) > owner->size)
                return false;

        memcpy(words, &header, sizeof(header));
        for (size_t i = 0; i < n_words; i++)
                data[(head % owner->size / sizeof(uint64_t) + i) % (owner->size / sizeof(uint64_t))] =
                        words[i];
        __atomic_store_n(&owner->control->data_head, head + header.size, __ATOMIC_RELEASE);

        /* As in the kernel, the watermark counts what was written, whatever has been read since. */
        owner->unannounced += header.size;
        if (owner->unannounced > owner->attr.wakeup_watermark) {
                owner->unannounced -= owner->attr.wakeup_watermark;
                eventfd_write(owner->fd, 1);
        }
        return true;
}

void kernel_add_copy(FakeEvent *timer, size_t size) {
        int64_t mark = (int64_t) copy_ring_size / 3, before = unread_copies;

        unread_copies += (int64_t) size;
        if (before <= mark && before + (int64_t) size > mark)
                eventfd_write(timer->fd, 1);
}

unsigned __wrap_cpu_count_possible(void) {
        return n_fake_cpus ?: __real_cpu_count_possible();
}

unsigned __wrap_cpu_count_online(void) {
        return n_fake_cpus ?: __real_cpu_count_online();
}

int __wrap_event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int group_fd) {
        if (!cpus)
                return __real_event_open(attr, cpu, cgroup_fd, group_fd);

        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (fd < 0 || fd >= FDS_MAX)
                return -EMFILE;

        FakeEvent *event = events[fd] = g_new(FakeEvent, 1), *last = event_of(group_fd);
        *event = (FakeEvent){ *attr, fd, clock_now(CLOCK_MONOTONIC), attr->sample_period };
        while (last && last->next_in_group)
                last = last->next_in_group;
        if (last)
                last->next_in_group = event;

        if (attr->mmap)
                cpus[cpu].tasks = event;
        else if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
                cpus[cpu].timer = event;
        else if (attr->sample_period > 0)
                g_ptr_array_add(cpus[cpu].counters, event);
        return fd;
}

int __wrap_ring_map(Ring *ring, int fd, size_t size) {
        FakeEvent *event = event_of(fd);

        if (!event)
                return __real_ring_map(ring, fd, size);

        uint8_t *mapping = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (mapping == MAP_FAILED)
                return -errno;

        *ring = (Ring){ .control = (void *) mapping, .data = mapping + getpagesize(), .size = size };
        event->control = ring->control;
        event->size = size;
        return 0;
}

int __wrap_ioctl(int fd, unsigned long request, ...) {
        FakeEvent *event = event_of(fd);
        va_list arguments;

        va_start(arguments, request);
        uint64_t *argument = va_arg(arguments, uint64_t *);
        va_end(arguments);

        if (!event)
                return __real_ioctl(fd, request, argument);
        if (request == PERF_EVENT_IOC_ID)
                *argument = fd;
        else if (request == PERF_EVENT_IOC_PERIOD)
                event->period = *argument;
        else if (request == PERF_EVENT_IOC_SET_OUTPUT)
                event->output = event_of((int) (intptr_t) argument);
        return 0;
}

ssize_t __wrap_read(int fd, void *buffer, size_t size) {
        const FakeEvent *leader = event_of(fd);
        uint64_t *words = buffer;

        if (!leader)
                return __real_read(fd, buffer, size);

        nsec_t elapsed = clock_now(CLOCK_MONOTONIC) - leader->opened;
        words[0] = 0;
        words[1] = elapsed;
        if (!(leader->attr.read_format & PERF_FORMAT_GROUP))
                return 2 * sizeof(uint64_t);

        words[2] = elapsed;
        for (const FakeEvent *event = leader; event; event = event->next_in_group)
                words[3 + words[0]++] = (uint64_t) (event_rate(event) * (double) elapsed / NSEC_PER_SEC);
        return (ssize_t) ((3 + words[0]) * sizeof(uint64_t));
}

/* The made-up processes live until their exit records. Looking for one still costs a system call. */
int __wrap_tgkill(pid_t pid, pid_t tid, int signal) {
        return pid >= (pid_t) FIRST_PID ? __real_tgkill(getpid(), getpid(), 0) :
                                          __real_tgkill(pid, tid, signal);
}

/* The real program is loaded, and its ring mapped, but it has no timer to follow. */
int __wrap_copier_new(nsec_t period, size_t ring_size, bool announces, Copier **ret, Error *error) {
        copy_ring_size = ring_size;
        return __real_copier_new(period, ring_size, announces, ret, error);
}

void __wrap_copier_complete(Copier *copier, Record *record) {
        host_complete_sample(record);
        unread_copies -= (int64_t) record->sample.stack.size;
}
/* NOLINTEND(bugprone-reserved-identifier) */
