#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "daemon/perf/stream.h"
#include "tests/bench/scale/kernel.h"
#include "tests/bench/scale/library.h"

#define PERIOD (NSEC_PER_MSEC / 2)
#define COPY_SIZE (56 * KIB)
#define ARENA_SIZE GIB
#define TAKES_MIN 50

typedef struct Recording {
        GHashTable *by_pid;
        uint8_t *arena, *arena_end;
} Recording;

static void *allocate(Recording *recording, size_t size) {
        uint8_t *start = recording->arena;

        recording->arena += (size + 7) / 8 * 8;
        if (recording->arena > recording->arena_end)
                errx(EXIT_FAILURE, "too many samples");
        return start;
}

static Take *take_new(Recording *recording, const SampleRecord *sample) {
        Take *take = allocate(recording, sizeof(Take) + (sample->kernel.length + sample->user.length + 2) *
                                                                sizeof(uint64_t));
        const struct {
                uint64_t marker;
                CallChain chain;
        } parts[] = { { PERF_CONTEXT_KERNEL, sample->kernel }, { PERF_CONTEXT_USER, sample->user } };

        FOREACH_ARRAY (part, parts, G_N_ELEMENTS(parts)) {
                take->chain[take->chain_length++] = part->marker;
                FOREACH_ARRAY (address, part->chain.addresses, part->chain.length)
                        take->chain[take->chain_length++] = *address;
        }

        /* Back into perf's order, which decoding the numbers 0, 1, 2… reveals. */
        uint64_t places[G_N_ELEMENTS(take->registers)];
        Registers order;
        for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
                places[i] = i;
        arch_registers_decode(PERF_SAMPLE_REGS_ABI_64, places, &order);
        for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
                take->registers[order.values[i]] = sample->registers.values[i];

        take->in_kernel = sample->in_kernel;
        take->stack = sample->stack;
        take->stack.bytes =
                memcpy(allocate(recording, sample->stack.size), sample->stack.bytes, sample->stack.size);
        return take;
}

static void on_record(void *userdata, Record *record) {
        Recording *recording = userdata;

        if (record->type != PERF_RECORD_SAMPLE || record->sample.stack.size == 0)
                return;

        Original *original = g_hash_table_lookup(recording->by_pid, GUINT_TO_POINTER(record->pid));
        if (!original) {
                original = g_new0(Original, 1);
                original->takes = g_ptr_array_new();
                g_hash_table_insert(recording->by_pid, GUINT_TO_POINTER(record->pid), original);
        }

        g_ptr_array_add(original->takes, take_new(recording, &record->sample));
        /* By now it is past its exec and its loader. */
        if (original->takes->len == TAKES_MIN)
                task_snapshot_read(&original->snapshot, record->pid, record->pid, true, NULL);
}

static void keep_if_usable(void *pid, void *value, void *originals) {
        Original *original = value;
        const TaskSnapshot *snapshot = &original->snapshot;

        /* An interpreter's frames are read from its live memory, which a replay has not got. */
        if (snapshot->exe && snapshot->mappings && !g_str_has_prefix(snapshot->comm, "python"))
                g_ptr_array_add(originals, original);
}

GPtrArray *library_record(const char *cgroup_folder, nsec_t duration) {
        uint8_t *arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
        Recording recording = { by_pid, arena, arena + ARENA_SIZE };
        _cleanup_close_ int cgroup_fd = open(cgroup_folder, O_RDONLY | O_CLOEXEC);
        unsigned n_cpus = cpu_count_possible();
        g_autofree int *fds = g_new(int, n_cpus);
        StreamSpec spec = {
                .name = "the timer",
                .attr = { .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_CPU_CLOCK,
                          .sample_period = PERIOD,
                          .sample_type =
                                  PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                          .sample_regs_user = ARCH_PERF_REGISTERS,
                          .sample_stack_user = COPY_SIZE },
                .ring_size = 16 * MIB,
                .fds = fds,
                .userdata = &recording,
                .on_record = on_record,
        };
        g_autoptr(StreamSet) streams = NULL;
        g_autoptr(Stream) stream = NULL;
        Error error = { "no events" };

        if (arena == MAP_FAILED || cgroup_fd < 0)
                err(EXIT_FAILURE, "%s", cgroup_folder);

        stream_complete_attr(&spec.attr, spec.ring_size);
        for (unsigned cpu = 0; cpu < n_cpus; cpu++)
                fds[cpu] = event_open(&spec.attr, cpu, cgroup_fd, -EBADF);
        if (stream_set_new(&streams) < 0 || stream_open(streams, &spec, &stream, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);

        for (nsec_t end = clock_now(CLOCK_MONOTONIC) + duration; clock_now(CLOCK_MONOTONIC) < end;) {
                g_usleep(10 * G_TIME_SPAN_MILLISECOND);
                stream_set_drain(streams, clock_now(CLOCK_MONOTONIC));
        }
        FOREACH_ARRAY (fd, fds, n_cpus)
                fd_close(*fd);

        GPtrArray *originals = g_ptr_array_new();
        g_hash_table_foreach(by_pid, keep_if_usable, originals);
        if (originals->len == 0)
                errx(EXIT_FAILURE, "nothing ran in %s", cgroup_folder);
        return originals;
}
