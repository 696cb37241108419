/* Loads a module's capture program when its runtime is first seen, and points it at processes. */

#include <string.h>

#include "daemon/runtimes/instance.h"
#include "daemon/status/status.h"

typedef struct LoadJob {
        Job job;
        Runtimes *runtimes;
        unsigned index, generation;
        const BpfObject *object;
        CaptureMaps maps;
        int result;
} LoadJob;

/* The verifier can take a second. */
static void load_run(Job *job) {
        LoadJob *load = (LoadJob *) job;

        load->result = capture_load(&load->maps, load->index, load->object);
}

static const char *capture_feature(const RuntimeModule *module) {
        return module->optional_capture ?: module->name;
}

static void load_finish(Job *job) {
        LoadJob *load = (LoadJob *) job;
        Runtimes *runtimes = load->runtimes;
        const char *name = capture_feature(runtime_modules[load->index]);
        Error error;

        if (load->generation == runtimes->copier_generation) {
                runtimes->captures[load->index] = load->result < 0 ? CAPTURE_FAILED : CAPTURE_LOADED;
                if (load->result < 0) {
                        object_explain(load->result, "Linux 5.17 or later", &error);
                        status_feature_off(name, "%s", error.message);
                } else
                        status_feature_on(name);
        }
        capture_maps_close(&load->maps);
        g_free(load);
}

static void load_start(Runtimes *runtimes, unsigned index) {
        const RuntimeModule *module = runtime_modules[index];

        if (!runtimes->copier) {
                runtimes->captures[index] = CAPTURE_FAILED;
                status_feature_off(capture_feature(module),
                                   "its captures need BPF, which is not in use: see %s", "deep_stacks");
                return;
        }

        LoadJob *load = g_new(LoadJob, 1);
        *load = (LoadJob){
                .job = { .lane = LANE(LANE_CAPTURE, index),
                         .slow = true,
                         .run = load_run,
                         .finish = load_finish },
                .runtimes = runtimes,
                .index = index,
                .generation = runtimes->copier_generation,
                .object = module->capture,
                .maps = copier_capture_maps(runtimes->copier),
                .result = -EBUSY,
        };
        runtimes->captures[index] = CAPTURE_LOADING;
        offload_submit(runtimes->offload, &load->job);
}

static void enter(Instance *instance, const TaskHints *hints) {
        const KnownFile *file = instance_file(instance);
        CaptureTarget target = { .file = file->capture_key,
                                 .bias = instance->public.bias,
                                 .anchor = instance->is_executable ? instance->exports->segments[0].address :
                                                                     instance->exports->dynamic,
                                 .is_executable = instance->is_executable,
                                 .program = file->index };
        CaptureKeys keys = hints->keys;

        if (instance->public.parameters != file->public.parameters)
                keys.values[CAPTURE_KEY_PROGRAM] = 0;
        memcpy(target.parameters, instance->public.parameters, sizeof(target.parameters));
        copier_enter(instance->runtimes->copier, &keys, &target);
        instance->captures_from = clock_now(CLOCK_MONOTONIC);
}

/* A sample has one capture, and two runtimes would keep taking it from each other. */
static const Instance *capture_holder(const Tenancy *tenancy) {
        const Instance *holder = NULL;

        for (GList *link = tenancy->instances.head; link; link = link->next) {
                const RuntimeModule *module = ((const Instance *) link->data)->public.file->module;

                if (module->capture && !module->optional_capture)
                        return link->data;
                if (module->capture && !holder)
                        holder = link->data;
        }
        return holder;
}

Capture instance_capture(Instance *instance, const SampleRecord *sample, nsec_t time) {
        const KnownFile *file = instance_file(instance);
        Runtimes *runtimes = instance->runtimes;
        const Capture *capture = &sample->capture;

        if (capture_holder(instance->tenancy) != instance)
                return (Capture){};
        if (runtimes->captures[file->index] == CAPTURE_NOT_LOADED)
                load_start(runtimes, file->index);

        bool is_ours = capture->file == file->capture_key && capture->bias == instance->public.bias;
        if (runtimes->copier && instance->public.parameters &&
            sample->hints.keys.values[CAPTURE_KEY_PROCESS] != 0 && time > instance->captures_from &&
            (!is_ours || instance->captures_from == 0) && runtimes->captures[file->index] != CAPTURE_FAILED)
                enter(instance, &sample->hints);
        return is_ours ? *capture : (Capture){};
}

void runtimes_set_copier(Runtimes *runtimes, Copier *copier) {
        runtimes->copier = copier;
        runtimes->copier_generation++;
        memset(runtimes->captures, 0, sizeof(runtimes->captures));
}
