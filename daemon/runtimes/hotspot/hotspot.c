/* The HotSpot JVM. Its frames are all in the copy of the stack, and a capture only adds proof. */

#include "daemon/runtimes/hotspot/step.h"

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/runtimes/hotspot.bpf"
};
static const BpfObject hotspot_capture = { program, sizeof(program) };

static_assert(sizeof(JvmParameters) <= CAPTURE_PARAMETERS_WORDS * sizeof(uint64_t));
static_assert(sizeof(Evidence) <= sizeof(((RuntimeWalk *) NULL)->scratch));

/* A busy host drains its rings often, and each batch of samples with no captures has much the same code
 * checked. */
#define BATCH_INTERVAL (400 * NSEC_PER_MSEC)

typedef struct JvmProcess {
        Jvm *jvm; /* NULL while a read has it */
        size_t size;
        bool has_started;
        nsec_t batch_until;
        union {
                JvmParameters jvm;
                uint64_t words[CAPTURE_PARAMETERS_WORDS];
        } parameters;
} JvmProcess;

static int hotspot_open_file(RuntimeFile *file, Error *error) {
        STRV_FOREACH (name, jvm_exports) {
                const Export *export = exports_find(file->exports, *name);

                if (!export || export->size != sizeof(uint64_t))
                        return error_set(error, -EPROTONOSUPPORT, "it has no 64-bit %s.", *name);
        }
        return 0;
}

static Jvm *jvm_of(const RuntimeProcess *process) {
        uint64_t exports[EXPORT_COUNT];

        for (JvmExport i = 0; i < EXPORT_COUNT; i++)
                exports[i] = exports_find(process->file->exports, jvm_exports[i])->address + process->bias;
        return jvm_new(exports);
}

static void hotspot_open_process(RuntimeProcess *process) {
        JvmProcess *state = process->state = g_new0(JvmProcess, 1);

        state->jvm = jvm_of(process);
        process->parameters = NULL;
}

static void hotspot_close_process(RuntimeProcess *process) {
        JvmProcess *state = process->state;

        jvm_free(state->jvm);
        g_free(state);
}

static size_t hotspot_sweep(RuntimeProcess *process, nsec_t now) {
        return ((const JvmProcess *) process->state)->size;
}

static bool awaits_next_batch(JvmProcess *state, const RuntimeWalk *walk) {
        if (walk->time <= state->batch_until || !walk->may_wait)
                return false;
        if (walk->now < state->batch_until + BATCH_INTERVAL && !walk->crowded)
                return true;

        state->batch_until = walk->now;
        return false;
}

static RuntimeStep hotspot_step(RuntimeWalk *walk) {
        RuntimeProcess *process = walk->process;
        JvmProcess *state = process->state;
        Jvm *jvm = state->jvm;

        if (walk->mapping && walk->mapping->file)
                return RUNTIME_DECLINED;
        if (!jvm)
                return RUNTIME_PENDING;
        if (jvm->state == JVM_STARTING && walk->time > jvm->tried_until && runtime_want_read(process))
                return RUNTIME_PENDING;
        if (jvm->state != JVM_READY || !code_cache_find(&jvm->cache, unwinder_address(walk->unwinder)))
                return RUNTIME_DECLINED;
        if (!walk->capture.bytes && awaits_next_batch(state, walk))
                return RUNTIME_PENDING;

        Evidence *evidence = (Evidence *) walk->scratch;
        if (!evidence->sightings) {
                *evidence = evidence_of(&walk->capture);
                jvm_prefetch(jvm, evidence);
        }

        Lookup lookup = { jvm, walk->time, evidence, .may_ask = walk->may_wait && !process->is_gone };
        RuntimeStep step = jvm_step(&lookup, walk);

        /* If the process has just gone, the next attempt will know. */
        if (lookup.n_asked > 0 && !walk->must_confirm)
                runtime_want_read(process);
        walk->must_confirm |= lookup.n_asked > 0;
        walk->must_wait |= lookup.lacks;
        return step;
}

static void *hotspot_prepare_read(RuntimeProcess *process) {
        return g_steal_pointer(&((JvmProcess *) process->state)->jvm);
}

static void hotspot_read(void *batch, Target *target) {
        jvm_refresh(batch, target);
}

static void start_captures(RuntimeProcess *process) {
        JvmProcess *state = process->state;
        const Layout *layout = &state->jvm->layout;

        state->parameters.jvm = (JvmParameters){
                .cache = state->jvm->cache,
                .unloads_address = state->jvm->unloads_address,
                .method_at = arch_hotspot->interpreted.method.offset,
                .id_at = layout->sizes[TYPE_BLOCK] + layout->offsets[FIELD_NMETHOD_ID],
                .const_at = layout->offsets[FIELD_METHOD_CONST],
                .pool_at = layout->offsets[FIELD_CONST_POOL],
                .name_at = layout->offsets[FIELD_CONST_NAME],
        };
        process->parameters = state->parameters.words;
}

static void hotspot_finish_read(RuntimeProcess *process, void *batch, bool valid, nsec_t began) {
        JvmProcess *state = process->state;

        state->jvm = batch;
        process->was_surprised = state->jvm->has_changed;
        if (!valid && state->has_started)
                jvm_forget_code(state->jvm);
        else if (!valid) {
                jvm_free(state->jvm);
                state->jvm = jvm_of(process);
        }
        state->has_started = state->jvm->state == JVM_READY;
        state->size = state->jvm->size;
        if (state->has_started && !process->parameters)
                start_captures(process);

        if (state->jvm->state == JVM_UNKNOWN) {
                g_autofree char *reason = g_strdup_printf(
                        "the layout of this build of Java %u is not known. Those of 17 and 21 are.",
                        state->jvm->layout.version);
                runtime_reject(process, reason);
        }
}

const RuntimeModule hotspot_module = {
        .name = "java",
        .symbols = jvm_exports,
        .capture = &hotspot_capture,
        .optional_capture = "java_capture",
        .open_file = hotspot_open_file,
        .open_process = hotspot_open_process,
        .close_process = hotspot_close_process,
        .sweep = hotspot_sweep,
        .step = hotspot_step,
        .prepare_read = hotspot_prepare_read,
        .read = hotspot_read,
        .finish_read = hotspot_finish_read,
};
