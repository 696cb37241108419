#include <string.h>
#include <sys/sysmacros.h>

#include "daemon/events/host.h"
#include "tests/bench/scale/host.h"
#include "tests/bench/scale/library.h"
#include "tests/generator/program.h"

/* All processes are started over this time. From then on, this share of them is replaced each second. */
#define RAMP (15 * NSEC_PER_SEC)
#define TURNOVER 0.005

#define NAMESPACE_DEV 4
#define FIRST_NAMESPACE UINT64_C(4026540000)

typedef struct Slot {
        uint32_t pid;
        const Original *original;
} Slot;

typedef struct Writer {
        uint64_t words[1024];
        size_t n;
} Writer;

static struct {
        HostSize size;
        FakeCpu *cpus;
        GPtrArray *originals;
        Slot *slots;
        nsec_t *next_ticks;
        unsigned n_started;
        nsec_t began, stepped;
        uint64_t n_lost;
        Random random;
} host;

static void put(Writer *writer, uint64_t word) {
        writer->words[writer->n++] = word;
}

static void put_pair(Writer *writer, uint32_t first, uint32_t second) {
        put(writer, first | (uint64_t) second << 32);
}

static void put_string(Writer *writer, const char *text) {
        size_t n_words = strlen(text) / sizeof(uint64_t) + 1;

        writer->words[writer->n + n_words - 1] = 0;
        strcpy((char *) &writer->words[writer->n], text);
        writer->n += n_words;
}

static void send_task_record(Writer *writer, unsigned cpu, uint32_t type, uint16_t misc, uint32_t pid) {
        put_pair(writer, pid, pid);
        put(writer, clock_now(CLOCK_MONOTONIC));
        put(writer, 0);
        host.n_lost += !event_write(host.cpus[cpu].tasks, type, misc, writer->words, writer->n);
        writer->n = 1;
}

static unsigned slot_number(uint32_t pid) {
        return (pid - FIRST_PID) % host.size.n_processes;
}

static unsigned cgroup_number(uint32_t pid) {
        return slot_number(pid) % host.size.cgroups->len;
}

static uint64_t cgroup_id(uint32_t pid) {
        return g_array_index(host.size.cgroups, CgroupMatch, cgroup_number(pid)).id;
}

static void send_fork_or_exit(Writer *writer, unsigned cpu, uint32_t type, uint32_t pid) {
        put_pair(writer, pid, 0);
        put_pair(writer, pid, 0);
        put(writer, 0);
        send_task_record(writer, cpu, type, 0, pid);
}

static void start_process(unsigned number) {
        unsigned cpu = number % host.size.n_cpus;
        Slot *slot = &host.slots[number];
        Writer writer = { .n = 1 };

        if (slot->pid > 0)
                send_fork_or_exit(&writer, cpu, PERF_RECORD_EXIT, slot->pid);

        uint32_t pid = slot->pid = slot->pid > 0 ? slot->pid + host.size.n_processes : FIRST_PID + number;
        slot->original = host.originals->pdata[cgroup_number(pid) % host.originals->len];
        const TaskSnapshot *snapshot = &slot->original->snapshot;

        send_fork_or_exit(&writer, cpu, PERF_RECORD_FORK, pid);

        put_pair(&writer, pid, pid);
        put(&writer, NAMESPACE_KIND_COUNT);
        for (unsigned kind = 0; kind < NAMESPACE_KIND_COUNT; kind++) {
                put(&writer, NAMESPACE_DEV);
                put(&writer, FIRST_NAMESPACE + (uint64_t) cgroup_number(pid) * NAMESPACE_KIND_COUNT + kind);
        }
        send_task_record(&writer, cpu, PERF_RECORD_NAMESPACES, 0, pid);

        put_pair(&writer, pid, pid);
        put_string(&writer, snapshot->comm);
        send_task_record(&writer, cpu, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, pid);

        FOREACH_ARRAY (mmap, (MmapRecord *) snapshot->mappings->data, snapshot->mappings->len) {
                put_pair(&writer, pid, pid);
                put(&writer, mmap->start);
                put(&writer, mmap->end - mmap->start);
                put(&writer, mmap->offset);
                put_pair(&writer, major(mmap->dev), minor(mmap->dev));
                put(&writer, mmap->inode);
                put(&writer, 0);
                put(&writer, 0);
                put_string(&writer, mmap->path);
                send_task_record(&writer, cpu, PERF_RECORD_MMAP2, 0, pid);
        }
}

/* A tenth of the processes have about half of the CPU. */
static const Slot *draw_process(void) {
        double x = random_unit(&host.random);

        return &host.slots[(unsigned) (x * x * x * MIN(host.n_started, host.size.n_processes))];
}

static void start_sample(Writer *writer, uint64_t id, uint32_t pid) {
        writer->n = 1;
        put(writer, id);
        put_pair(writer, pid, pid);
        put(writer, clock_now(CLOCK_MONOTONIC));
}

static void send_tick(FakeEvent *timer) {
        const Slot *slot = draw_process();
        const GPtrArray *takes = slot->original->takes;
        const Take *take = takes->pdata[random_next(&host.random) % takes->len];
        Writer writer;

        /* Nothing reads a tick's event id, so it leads host_complete_sample() to the stack. */
        start_sample(&writer, (uintptr_t) take, slot->pid);
        put(&writer, take->chain_length);
        FOREACH_ARRAY (address, take->chain, take->chain_length)
                put(&writer, *address);
        put(&writer, PERF_SAMPLE_REGS_ABI_64);
        FOREACH_ARRAY (value, take->registers, G_N_ELEMENTS(take->registers))
                put(&writer, *value);
        put(&writer, cgroup_id(slot->pid));

        if (event_write(timer, PERF_RECORD_SAMPLE,
                        take->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER, writer.words,
                        writer.n))
                kernel_add_copy(timer, take->stack.size);
        else
                host.n_lost++;
}

void host_complete_sample(Record *record) {
        SampleRecord *sample = &record->sample;

        sample->stack = ((const Take *) sample->event_id)->stack;
        sample->hints = (TaskHints){ .known = true,
                                     .nspid = 1 + slot_number(record->pid),
                                     .started = host.began,
                                     .cgroup_id = sample->cgroup_id };
}

static void send_counter_samples(FakeEvent *counter, nsec_t elapsed) {
        double due = event_rate(counter) * (double) elapsed / NSEC_PER_SEC / (double) counter->period;
        Writer writer;

        for (unsigned n = (unsigned) (due + random_unit(&host.random)); n > 0; n--) {
                uint32_t pid = draw_process()->pid;

                start_sample(&writer, counter->fd, pid);
                put(&writer, cgroup_id(pid));
                event_write(counter, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, writer.words, writer.n);
        }
}

void host_step(void) {
        nsec_t now = clock_now(CLOCK_MONOTONIC), age = now - host.began;
        double turns =
                age < RAMP ? (double) age / RAMP : 1 + TURNOVER * (double) (age - RAMP) / NSEC_PER_SEC;

        for (; host.n_started <= turns * host.size.n_processes; host.n_started++)
                start_process(host.n_started < host.size.n_processes ?
                                      host.n_started :
                                      random_next(&host.random) % host.size.n_processes);

        for (unsigned number = 0; number < host.size.n_cpus; number++) {
                FakeCpu *cpu = &host.cpus[number];

                for (nsec_t *next = &host.next_ticks[number]; *next < now;
                     *next += (nsec_t) cpu->timer->period)
                        send_tick(cpu->timer);
                FOREACH_POINTER (FakeEvent, counter, cpu->counters)
                        send_counter_samples(counter, now - host.stepped);
        }
        host.stepped = now;
}

uint64_t host_lost(void) {
        return host.n_lost;
}

void host_start(HostSize size, FakeCpu *cpus, GPtrArray *originals) {
        host.size = size;
        host.cpus = cpus;
        host.originals = originals;
        host.slots = g_new0(Slot, size.n_processes);
        host.next_ticks = g_new(nsec_t, size.n_cpus);
        host.began = host.stepped = clock_now(CLOCK_MONOTONIC);
        FOREACH_ARRAY (next, host.next_ticks, size.n_cpus)
                *next = host.began;
}
