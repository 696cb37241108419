#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "daemon/events/offcpu/sleeps.h"
#include "daemon/perf/event.h"
#include "daemon/perf/object.h"

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/events/sleeps.bpf"
};
static const BpfObject sleeps_object = { program, sizeof(program) };

static const char *const ring_names[] = { [SLEEP_ENDED] = "ended", [SLEEP_ONGOING] = "ongoing" };
/* The end of a sleep is heard before any can begin. */
static const char *const hook_names[] = { "perfd_fork", "perfd_woken", "perfd_wake", "perfd_switch" };

struct Sleeps {
        struct bpf_object *object;
        struct bpf_link *hooks[G_N_ELEMENTS(hook_names)], *sweep;
        struct ring_buffer *rings[SLEEP_SOURCE_COUNT];
        SleepControl *control;
        GPtrArray *taken;
        size_t taken_size;
};

static struct bpf_map *map_named(const Sleeps *sleeps, const char *name) {
        return bpf_object__find_map_by_name(sleeps->object, name);
}

static int map_fd(const Sleeps *sleeps, const char *name) {
        return bpf_map__fd(map_named(sleeps, name));
}

static int on_sample(void *userdata, void *data, size_t size) {
        Sleeps *sleeps = userdata;
        const SleepSample *sample = data;

        g_ptr_array_add(sleeps->taken, g_memdup2(sample, sizeof(*sample) + sample->size));
        sleeps->taken_size += size;

        /* libbpf would go on for as long as the writers keep up. */
        return sleeps->taken_size < SLEEP_RING_SIZE ? 0 : -EAGAIN;
}

static int sleeps_load(Sleeps *sleeps) {
        sleeps->object = object_open(&sleeps_object);
        if (!sleeps->object)
                return -errno;

        int r = bpf_map__set_max_entries(map_named(sleeps, "bells"), cpu_count_possible()) ?:
                        object_load(sleeps->object);
        if (r < 0)
                return r;

        void *control = mmap(NULL, sizeof(SleepControl), PROT_READ | PROT_WRITE, MAP_SHARED,
                             map_fd(sleeps, ".bss"), 0);
        if (control == MAP_FAILED)
                return -errno;
        sleeps->control = control;

        for (SleepSource source = 0; source < SLEEP_SOURCE_COUNT; source++) {
                sleeps->rings[source] = ring_buffer__new(sleeps_fd(sleeps, source), on_sample, sleeps, NULL);
                if (!sleeps->rings[source])
                        return -errno;
        }

        for (size_t i = 0; i < G_N_ELEMENTS(hook_names); i++)
                r = r ?: object_attach(sleeps->object, hook_names[i], &sleeps->hooks[i]);
        return r ?: object_attach(sleeps->object, "perfd_sweep", &sleeps->sweep);
}

int sleeps_new(Sleeps **ret, Error *error) {
        Sleeps *sleeps = g_atomic_rc_box_new0(Sleeps);

        int r = sleeps_load(sleeps);
        if (r < 0) {
                sleeps_unref(sleeps);
                return object_explain(r, "Linux 5.18 or later", error);
        }

        *ret = sleeps;
        return 0;
}

void sleeps_detach(Sleeps *sleeps) {
        FOREACH_ARRAY (hook, sleeps->hooks, G_N_ELEMENTS(sleeps->hooks))
                g_clear_pointer(hook, bpf_link__destroy);
}

static void sleeps_clear(void *p) {
        Sleeps *sleeps = p;

        sleeps_detach(sleeps);
        bpf_link__destroy(sleeps->sweep);
        FOREACH_ARRAY (ring, sleeps->rings, SLEEP_SOURCE_COUNT)
                ring_buffer__free(*ring);
        if (sleeps->control)
                munmap(sleeps->control, sizeof(SleepControl));
        bpf_object__close(sleeps->object);
}

Sleeps *sleeps_ref(Sleeps *sleeps) {
        return g_atomic_rc_box_acquire(sleeps);
}

void sleeps_unref(Sleeps *sleeps) {
        g_atomic_rc_box_release_full(sleeps, sleeps_clear);
}

volatile SleepControl *sleeps_control(const Sleeps *sleeps) {
        return sleeps->control;
}

int sleeps_set_bell(const Sleeps *sleeps, unsigned cpu, int event_fd) {
        return bpf_map_update_elem(map_fd(sleeps, "bells"), &cpu, &event_fd, BPF_ANY);
}

int sleeps_fd(const Sleeps *sleeps, SleepSource source) {
        return map_fd(sleeps, ring_names[source]);
}

void sleeps_take(Sleeps *sleeps, SleepSource source, GPtrArray *samples) {
        sleeps->taken = samples;
        sleeps->taken_size = 0;
        ring_buffer__consume(sleeps->rings[source]);
}

void sleeps_choose(const Sleeps *sleeps, const uint64_t *cgroup_ids, size_t n) {
        g_autoptr(GHashTable) missing = g_hash_table_new(g_int64_hash, g_int64_equal);
        uint64_t old[SLEEP_CGROUPS_MAX];
        int fd = map_fd(sleeps, "chosen_cgroups");
        size_t n_old = 0;

        FOREACH_ARRAY (id, cgroup_ids, n)
                g_hash_table_add(missing, (void *) id);
        while (n_old < SLEEP_CGROUPS_MAX &&
               bpf_map_get_next_key(fd, n_old > 0 ? &old[n_old - 1] : NULL, &old[n_old]) == 0)
                n_old++;

        FOREACH_ARRAY (id, old, n_old)
                if (!g_hash_table_remove(missing, id))
                        bpf_map_delete_elem(fd, id);
        FOREACH_ARRAY (id, cgroup_ids, n)
                if (g_hash_table_contains(missing, id))
                        bpf_map_update_elem(fd, id, &(uint8_t){ 1 }, BPF_ANY);
}

int sleeps_sweep(const Sleeps *sleeps) {
        return object_iterate(sleeps->sweep, &(char){ 0 }, 1);
}
