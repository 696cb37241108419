#include <math.h>

#include "tests/generator/generator.h"
#include "tests/generator/program.h"

#define CONTAINERS_PER_IMAGE 7
#define CONTAINER_KINDS 4
#define HOST_OWNERS 2
#define HOST_SHARE 0.02
#define READING_PERIOD 10
#define SETTLE_PERIOD 60

/* A cgroup's counters are estimated from every Nth event. */
#define ESTIMATE_PERIOD 256

/* Events for each CPU sample. */
static const struct {
        const char *name;
        double rate;
} counters[] = {
        { "context-switches", 40 }, { "cpu-migrations", 2 }, { "minor-faults", 60 }, { "major-faults", 0.01 }
};

typedef struct Owner {
        CgroupLabels *cgroup;
        ShapeKind kind;
        Program *program;
        TaskLabels **threads; /* process after process */
        double weight, reach; /* reach sums the weights of the moment up to this one */
        int64_t limit_millicores;
        unsigned recent_samples;
} Owner;

struct Generator {
        HostModel model;
        Random random;
        Observer observer;
        Owner *owners;
        size_t n_owners;
        GPtrArray *programs;
        Program *kernel;
        uint32_t last_pid;
};

static char *hex_id(const char *kind, size_t number) {
        g_autofree char *text = g_strdup_printf("%s %zu", kind, number);

        return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

static void program_freep(void *program) {
        program_free(program);
}

static void make_container(Generator *generator, Owner *owner, size_t number) {
        size_t sibling = number / CONTAINER_KINDS, version = sibling / CONTAINERS_PER_IMAGE;
        size_t image_number = version * CONTAINER_KINDS + number % CONTAINER_KINDS;
        const char *kind = shapes[number % CONTAINER_KINDS].name;
        g_autofree char *id = hex_id("container", number), *image_id = hex_id("image", image_number);
        g_autofree char *name = g_strdup_printf("%s-%zu", kind, sibling);
        g_autofree char *unit = g_strdup_printf("docker-%s.scope", id);
        g_autofree char *path = g_strconcat("/system.slice/", unit, NULL);
        g_autofree char *image = g_strdup_printf("%s:%zu", kind, version + 1);

        owner->kind = number % CONTAINER_KINDS;
        if (image_number == generator->programs->len)
                g_ptr_array_add(generator->programs,
                                program_new(owner->kind, generator->model.seed + image_number));
        owner->program = generator->programs->pdata[image_number];
        owner->weight =
                1 / pow(1 + scramble(sibling) % (generator->model.n_containers / CONTAINER_KINDS + 1), 0.7);
        owner->limit_millicores = number % 3 == 0 ? 500 * (1 + number % 4) : 0;
        owner->cgroup = cgroup_labels_copy(&(CgroupLabels){
                .id = { 30, 8000 + number },
                .path = path,
                .unit = unit,
                .container = name,
                .container_id = id,
                .container_path = path,
                .image = image,
                .image_id = image_id,
                .service_name = kind,
        });
}

Generator *generator_new(HostModel model) {
        Generator *generator = g_new(Generator, 1);
        double total = 0;

        *generator = (Generator){
                .model = model,
                .random = { model.seed },
                .owners = g_new0(Owner, model.n_containers + HOST_OWNERS),
                .n_owners = model.n_containers + HOST_OWNERS,
                .programs = g_ptr_array_new_with_free_func(program_freep),
                .kernel = program_new(SHAPE_KERNEL, model.seed),
                .last_pid = 300,
        };
        for (size_t i = 0; i < model.n_containers; i++) {
                make_container(generator, &generator->owners[i], i);
                total += generator->owners[i].weight;
        }

        Owner *host = generator->owners + model.n_containers;
        g_ptr_array_add(generator->programs, program_new(SHAPE_WEB, ~model.seed));
        host[0] =
                (Owner){ cgroup_labels_copy(&(CgroupLabels){ .id = { 30, 1 }, .path = "/" }), SHAPE_KERNEL };
        host[1] = (Owner){
                cgroup_labels_copy(&(CgroupLabels){ .id = { 30, 700 },
                                                    .path = "/system.slice/agent.service",
                                                    .unit = "agent.service",
                                                    .service_name = "agent.service" }),
                SHAPE_WEB,
                generator->programs->pdata[generator->programs->len - 1],
        };
        host[0].weight = host[1].weight = total > 0 ? total * HOST_SHARE : 1;

        FOREACH_ARRAY (owner, generator->owners, generator->n_owners)
                owner->threads = g_new0(TaskLabels *,
                                        shapes[owner->kind].n_processes * shapes[owner->kind].n_threads);
        return generator;
}

void generator_free(Generator *generator) {
        FOREACH_ARRAY (owner, generator->owners, generator->n_owners) {
                FOREACH_ARRAY (thread, owner->threads,
                               shapes[owner->kind].n_processes * shapes[owner->kind].n_threads)
                        g_free(*thread);
                g_free(owner->threads);
                g_free(owner->cgroup);
        }
        g_ptr_array_unref(generator->programs);
        program_free(generator->kernel);
        g_free(generator->owners);
        g_free(generator);
}

void generator_observe(Generator *generator, Observer observer) {
        generator->observer = observer;
}

static void start_process(Generator *generator, Owner *owner, TaskLabels **threads, nsec_t now) {
        const Shape *shape = &shapes[owner->kind];
        bool contained = owner->cgroup->container;
        TaskLabels task = { .uid = contained ? 1000 : 0, .started = now, .comm = shape->name };

        /* Pids wrap as the kernel's do by default, so they get reused. */
        generator->last_pid =
                300 + (generator->last_pid - 299 + random_next(&generator->random) % 8) % 32468;
        task.pid = generator->last_pid;
        task.nspid = !contained ? task.pid :
                     threads[0] ? threads[0]->nspid + 3 :
                                  (uint32_t) (threads - owner->threads) + 1;
        task.exe = owner->kind == SHAPE_KERNEL ? NULL : shape->file;
        for (NamespaceKind kind = 0; kind < NAMESPACE_KIND_COUNT; kind++) {
                bool own = contained && kind != NAMESPACE_USER;

                task.namespaces[kind] =
                        (Identity){ 4,
                                    4026531835 + kind + (own ? 8 * (owner - generator->owners + 50) : 0) };
        }

        for (unsigned i = 0; i < shape->n_threads; i++) {
                g_autofree char *name = i == 0 ? g_strdup(shape->name) : g_strdup_printf("worker-%u", i);

                task.thread = name;
                g_free(threads[i]);
                threads[i] = task_labels_copy(&task);
        }
}

static const TaskLabels *draw_task(Generator *generator, Owner *owner, nsec_t now) {
        const Shape *shape = &shapes[owner->kind];
        uint64_t bits = random_next(&generator->random);
        TaskLabels **threads = owner->threads + (uint16_t) bits % shape->n_processes * shape->n_threads;

        if (!threads[0] ||
            (shape->samples_per_process > 0 && (bits >> 32) % shape->samples_per_process == 0))
                start_process(generator, owner, threads, now);
        return threads[(uint16_t) (bits >> 16) % shape->n_threads];
}

static Owner *draw_owner(Generator *generator) {
        double point = random_unit(&generator->random) * generator->owners[generator->n_owners - 1].reach;

        return &generator->owners[PARTITION_POINT(i, generator->n_owners - 1,
                                                  generator->owners[i].reach <= point)];
}

static void add_sample(Generator *generator, Store *store, nsec_t time) {
        Owner *owner = draw_owner(generator);
        const Frame *stack[PROGRAM_DEPTH_MAX], **end = stack + PROGRAM_DEPTH_MAX, **start = end;
        Sample sample = {
                .time = time,
                .cpu = random_next(&generator->random) % generator->model.n_cpus,
                .value = NSEC_PER_SEC / generator->model.frequency,
                .task = draw_task(generator, owner, time),
                .cgroup = owner->cgroup,
                .in_kernel = random_unit(&generator->random) < shapes[owner->kind].in_kernel,
                .truncated = random_unit(&generator->random) < 0.001,
        };

        /* A program enters the kernel by few of its paths: here, its favourite. */
        if (owner->program)
                start = program_draw(owner->program,
                                     sample.in_kernel ? &(Random){ random_next(&generator->random) % 3 } :
                                                        &generator->random,
                                     start);
        if (sample.in_kernel)
                start = program_draw(generator->kernel, &generator->random, start);
        sample.frames = start;
        sample.n_frames = end - start;

        owner->recent_samples++;
        if (store)
                store_add_sample(store, &sample);
        if (generator->observer.sample)
                generator->observer.sample(generator->observer.userdata, &sample);
}

/* Each container's load swells and ebbs at a pace of its own. */
static void reweigh(Generator *generator, int64_t second) {
        double reach = 0;

        for (size_t i = 0; i < generator->n_owners; i++) {
                double angle = (double) second / (double) (40 + scramble(i) % 600) + (double) i;

                reach += generator->owners[i].weight * (1 + 0.6 * sin(angle));
                generator->owners[i].reach = reach;
        }
}

static void add_counter(Generator *generator, Store *store, CounterReading reading) {
        reading.value = reading.raw;
        reading.running = reading.enabled;
        if (store)
                store_add_counter(store, &reading);
        if (generator->observer.counter)
                generator->observer.counter(generator->observer.userdata, &reading);
}

static uint64_t draw_count(Generator *generator, double mean) {
        return mean * (0.8 + 0.4 * random_unit(&generator->random)) + random_unit(&generator->random);
}

static void add_cpu_counters(Generator *generator, Store *store, nsec_t time) {
        const HostModel *model = &generator->model;

        for (unsigned cpu = 0; cpu < model->n_cpus; cpu++)
                FOREACH_ARRAY (counter, counters, G_N_ELEMENTS(counters))
                        add_counter(
                                generator, store,
                                (CounterReading){
                                        .time = time,
                                        .event = counter->name,
                                        .cpu = cpu,
                                        .raw = draw_count(generator, counter->rate * model->frequency *
                                                                             model->busy_cpus /
                                                                             model->n_cpus),
                                        .enabled = NSEC_PER_SEC + random_next(&generator->random) % 20000,
                                });
}

static void add_cgroup_readings(Generator *generator, Store *store, Owner *owner, nsec_t time) {
        double busy_usec = 1e6 * owner->recent_samples / generator->model.frequency;
        bool throttled =
                owner->limit_millicores > 0 && busy_usec > 0.3e3 * READING_PERIOD * owner->limit_millicores;
        CgroupUsage usage = {
                .time = time,
                .cgroup = owner->cgroup,
                .limit_millicores = owner->limit_millicores,
                .throttled = throttled ? draw_count(generator, busy_usec / 10) * NSEC_PER_USEC : 0,
                .pressure = draw_count(generator, busy_usec / 50) * NSEC_PER_USEC,
        };

        FOREACH_ARRAY (counter, counters, G_N_ELEMENTS(counters)) {
                uint64_t hits =
                        draw_count(generator, counter->rate * owner->recent_samples / ESTIMATE_PERIOD);

                if (hits > 0)
                        add_counter(generator, store,
                                    (CounterReading){ time, counter->name, owner->cgroup,
                                                      .raw = hits * ESTIMATE_PERIOD,
                                                      .enabled = READING_PERIOD * NSEC_PER_SEC,
                                                      .estimated = true });
        }

        owner->recent_samples = 0;
        if (store)
                store_add_usage(store, &usage);
        if (generator->observer.usage)
                generator->observer.usage(generator->observer.userdata, &usage);
}

void generator_feed(Generator *generator, Store *store, nsec_t from, nsec_t until) {
        int64_t first = from / NSEC_PER_SEC;

        for (int64_t second = first; second < until / NSEC_PER_SEC; second++) {
                nsec_t start = second * NSEC_PER_SEC, end = start + NSEC_PER_SEC;
                unsigned n = generator->model.busy_cpus * generator->model.frequency +
                             random_unit(&generator->random);

                if (store)
                        store_add_coverage(store, EVENT_CPU, start, end);
                if (second == first || second % READING_PERIOD == 0)
                        reweigh(generator, second);
                for (unsigned i = 0; i < n; i++)
                        add_sample(generator, store, start + NSEC_PER_SEC * i / n);

                add_cpu_counters(generator, store, end);
                if ((second + 1) % READING_PERIOD == 0)
                        FOREACH_ARRAY (owner, generator->owners, generator->n_owners)
                                add_cgroup_readings(generator, store, owner, end);
                if (store && second % SETTLE_PERIOD == 0)
                        store_settle(store);
        }
        if (store)
                store_publish(store);
}
