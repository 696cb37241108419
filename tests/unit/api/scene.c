#include "tests/unit/api/scene.h"

#define PERIOD (10 * NSEC_PER_MSEC)
#define WEB_ID "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define DB_ID "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define CONTAINER(inode, full_id, name, from)                                                               \
        { .id = { 30, inode },                                                                              \
          .path = "/system.slice/docker-" full_id ".scope",                                                 \
          .container = name,                                                                                \
          .container_id = full_id,                                                                          \
          .container_path = "/system.slice/docker-" full_id ".scope",                                       \
          .image = from,                                                                                    \
          .service_name = name }
#define TASK(number, name, binary, ns)                                                                      \
        {                                                                                                   \
                .pid = number, .nspid = 1, .uid = 33, .started = NSEC_PER_DAY, .comm = name,                \
                .thread = name, .exe = binary, .namespaces = {                                              \
                        [NAMESPACE_PID] = { 4, ns },                                                        \
                        [NAMESPACE_CGROUP] = { 4, ns + 1 }                                                  \
                }                                                                                           \
        }
#define STACK(...)                                                                                          \
        (const Frame *[]) {                                                                                 \
                __VA_ARGS__, NULL                                                                           \
        }

enum {
        WEB,
        DB,
        ODD
};

static CgroupLabels cgroups[] = {
        [WEB] = CONTAINER(101, WEB_ID, "web", "nginx:1"),
        [DB] = CONTAINER(102, DB_ID, "db", "redis:7"),
        [ODD] = { .id = { 30, 103 }, .path = "/odd \"\\\n</script>" },
};

static TaskLabels tasks[] = {
        [WEB] = TASK(100, "nginx", "/usr/sbin/nginx", 5000),
        [DB] = TASK(200, "redis", "/usr/bin/redis", 6000),
        [ODD] = TASK(300, "</script>;\"\n", "/secret/odd", 7000),
};

enum {
        MAIN,
        HANDLE,
        PARSE,
        SYS_WRITE,
        DB_MAIN,
        FIND,
        WEIRD
};

static Frame frames[] = {
        [MAIN] = { .name = "main", .file = "/usr/sbin/nginx", .build_id = "0a0b", .named = true },
        [HANDLE] = { .name = "handle", .file = "/usr/sbin/nginx", .build_id = "0a0b", .named = true },
        [PARSE] = { .name = "parse", .file = "/usr/sbin/nginx", .build_id = "0a0b", .named = true },
        [SYS_WRITE] = { .name = "sys_write", .file = "[kernel]", .kind = FRAME_KERNEL, .named = true },
        [DB_MAIN] = { .name = "main", .file = "/usr/bin/redis", .build_id = "0c0d", .named = true },
        [FIND] = { .name = "dictFind",
                   .file = "/usr/bin/redis",
                   .build_id = "0c0d",
                   .source = "dict.c",
                   .line = 42,
                   .named = true },
        [WEIRD] = { .name = "f<[u8; 4]>\n\"é\x1b</script>", .file = "/secret/odd", .named = true },
};

static void scene_seal(void) {
        FOREACH_ARRAY (cgroup, cgroups, G_N_ELEMENTS(cgroups))
                cgroup_labels_seal(cgroup);
        FOREACH_ARRAY (task, tasks, G_N_ELEMENTS(tasks))
                task_labels_seal(task);
        FOREACH_ARRAY (frame, frames, G_N_ELEMENTS(frames))
                frame_seal(frame);
}

static void play(Store *store, Sample sample, unsigned who, unsigned times, const Frame **stack) {
        sample.task = &tasks[who];
        sample.cgroup = sample.cgroup ?: &cgroups[who];
        sample.frames = stack;
        while (stack[sample.n_frames])
                sample.n_frames++;
        sample.in_kernel = stack[0]->kind == FRAME_KERNEL;
        sample.truncated = who == ODD;

        while (times-- > 0)
                store_add_sample(store, &sample);
}

static void play_counters(Store *store, nsec_t end) {
        const CounterReading readings[] = {
                { end, "cycles", NULL, 0, 500, 1000, NSEC_PER_SEC, NSEC_PER_SEC / 2 },
                { end, "instructions", NULL, 0, 1000, 2000, NSEC_PER_SEC, NSEC_PER_SEC / 2 },
                { end, "cycles", NULL, 1, 0, 0, NSEC_PER_SEC, 0 },
                { end, "minor-faults", NULL, 1, 7, 7, NSEC_PER_SEC, NSEC_PER_SEC },
                { end, "minor-faults", &cgroups[WEB], 0, 5, 5, NSEC_PER_SEC, NSEC_PER_SEC, true },
        };

        FOREACH_ARRAY (reading, readings, G_N_ELEMENTS(readings))
                store_add_counter(store, reading);
        store_add_usage(store,
                        &(CgroupUsage){ end, &cgroups[WEB], 500, 100 * NSEC_PER_MSEC, 200 * NSEC_PER_MSEC });
}

void scene_play_second(Store *store, nsec_t start, nsec_t time) {
        unsigned minute = (time - start) / NSEC_PER_MINUTE,
                 probe = store_add_event(store, "my-probe", "count");
        Sample cpu = { time + NSEC_PER_SEC / 2, EVENT_CPU, .value = PERIOD };

        if (minute == 1)
                return;

        scene_seal();
        play(store, cpu, WEB, minute == 0 ? 20 : 40, STACK(&frames[PARSE], &frames[HANDLE], &frames[MAIN]));
        play(store, cpu, WEB, 10, STACK(&frames[SYS_WRITE], &frames[HANDLE], &frames[MAIN]));
        play(store, cpu, DB, 10, STACK(&frames[FIND], &frames[DB_MAIN]));
        play(store, cpu, ODD, 1, STACK(&frames[WEIRD]));
        play(store, (Sample){ cpu.time, probe, .value = 100 }, DB, 2,
             STACK(&frames[FIND], &frames[DB_MAIN]));
        play_counters(store, time + NSEC_PER_SEC);

        store_add_coverage(store, EVENT_CPU, time, time + NSEC_PER_SEC);
        store_add_coverage(store, probe, time, time + NSEC_PER_SEC);
        store_publish(store);
}

void scene_add_wide(Store *store, nsec_t time, unsigned n) {
        CgroupLabels cgroup = { .id = { 30, 104 }, .path = "/wide", .service_name = "wide" };

        scene_seal();
        cgroup_labels_seal(&cgroup);
        for (unsigned i = 0; i < n; i++) {
                g_autofree char *name = g_strdup_printf("function_%0300u", i);
                Frame frame = { .name = name, .file = "/wide", .named = true };

                frame_seal(&frame);
                play(store, (Sample){ time, EVENT_CPU, .value = PERIOD, .cgroup = &cgroup }, WEB, 1,
                     STACK(&frame, &frames[MAIN]));
        }
}

void scene_add_crowd(Store *store, nsec_t time, unsigned n) {
        scene_seal();
        for (unsigned i = 0; i < n; i++) {
                g_autofree char *path = g_strdup_printf("/crowd/%u", i);
                CgroupLabels cgroup = { .id = { 30, 1000 + i }, .path = i == 0 ? "/" : path };

                cgroup_labels_seal(&cgroup);
                play(store, (Sample){ time, EVENT_CPU, .value = PERIOD, .cgroup = &cgroup }, WEB, 1,
                     STACK(&frames[MAIN]));
        }
}
