#include <malloc.h>
#include <string.h>

#include "daemon/perf/event.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/pipeline/walk.h"
#include "daemon/status/status.h"

/* Long enough to outlast a worker that hangs over another file. */
#define PARK_TIMEOUT (8 * NSEC_PER_SEC)
#define DETAIL_TIMEOUT (700 * NSEC_PER_MSEC)
#define PARKED_SIZE_CROWDED (2 * MIB)
#define PARKED_SIZE_BASE (32 * MIB)
/* Every sample of a JVM waits for a read, so a whole drain must fit. */
#define PARKED_SIZE_PER_CPU (512 * KIB)
#define PARKED_SIZE_TRIMMED (4 * MIB)
#define TRIM_AFTER (2 * NSEC_PER_SEC)

STATUS_COUNTER(samples, stored, "Samples that were stored");
STATUS_COUNTER(samples, idle, "Timer ticks that found the CPU idle");
STATUS_COUNTER(samples, excluded, "Samples of cgroups that the config leaves out");
STATUS_COUNTER(samples, parked, "Samples that had to wait for a file or a process to be read");
STATUS_COUNTER(samples, hurried, "Samples stored with less detail because they could wait no longer");
STATUS_GAUGE(samples, parked_bytes, "Memory of the samples that are waiting");

STATUS_COUNTER(stacks, complete, "User stacks that reached their thread's entry point");
STATUS_COUNTER(stacks,
               kernel_only,
               "Samples with no user side: kernel threads, interrupt work, exit and exec");
STATUS_COUNTER(stacks, truncated_beyond_copy, "Stacks that went on beyond the bytes that were copied");
STATUS_COUNTER(stacks,
               truncated_no_rule,
               "Stacks cut at code with neither an unwind rule nor a frame pointer");
STATUS_COUNTER(stacks, truncated_no_mapping, "Stacks cut at an address outside all known code");
STATUS_COUNTER(stacks, truncated_no_file, "Stacks cut at a file that could not be read");
STATUS_COUNTER(stacks, truncated_too_deep, "Stacks cut at the limit on frames");
STATUS_COUNTER(stacks, truncated_hurried, "Stacks cut because a rule did not come in time");

static StatusFigure *const walk_figures[] = {
        [WALK_COMPLETE] = &stacks_complete,         [WALK_BEYOND_COPY] = &stacks_truncated_beyond_copy,
        [WALK_NO_RULE] = &stacks_truncated_no_rule, [WALK_NO_MAPPING] = &stacks_truncated_no_mapping,
        [WALK_NO_FILE] = &stacks_truncated_no_file, [WALK_TOO_DEEP] = &stacks_truncated_too_deep,
        [WALK_PENDING] = &stacks_truncated_hurried,
};

/* A sample on its way, with the state of its task as it was then. Only a parked one owns what it points to.
 */
typedef struct Draft {
        const SampleRecord *record;
        nsec_t time;
        uint32_t cpu;
        unsigned event;
        uint64_t value;
        bool may_be_idle;
        SampleSink sink; /* NULL for the store */
        void *userdata;

        Thread *thread;
        const TaskLabels *labels;
        Mappings *mappings;
        ThreadParts missing;
        uint64_t cgroup_id;
        Guessing guessing;

        /* Of a walk that only waits to be confirmed, and so need not be done again. */
        StoredStack stack;
        WalkEnd end;
        nsec_t walked;
} Draft;

typedef struct Parked {
        GList link;
        Draft draft;
        SampleRecord record;
        nsec_t since;
        size_t size;
        uint64_t words[]; /* the call chains, the capture, then the stack */
} Parked;

struct Pipeline {
        Stages stages;
        nsec_t now, realtime_offset;
        GQueue parked;
        size_t parked_size_max, parked_size;
        nsec_t trim_at; /* 0 if there has been no burst */
        const Frame *frames[STACK_DEPTH_MAX];
};

/* How much longer a sample may wait. */
typedef enum Patience {
        PATIENCE_NONE,
        PATIENCE_FOR_RULES,
        PATIENCE_FOR_DETAIL,
} Patience;

static bool is_idle(const Draft *draft, KernelActivity activity) {
        if (!draft->may_be_idle || draft->record->registers.abi || (activity & KERNEL_INTERRUPT_WORK))
                return false;
        /* From inside a pid namespace, kernel threads have no pid either. */
        return draft->thread->process->pid == 0 || (activity & KERNEL_IDLE) ||
               draft->record->kernel.length == 0;
}

static bool has_user_side(const SampleRecord *record, KernelActivity activity) {
        const Registers *registers = &record->registers;

        /* The workers of io_uring belong to a process, but never run its code. */
        return registers->abi && registers->values[registers->abi->pc] != 0 &&
               !(activity & KERNEL_NO_USER_STACK);
}

static void deliver(Pipeline *pipeline,
                    const Draft *draft,
                    const CgroupLabels *cgroup,
                    size_t n_frames,
                    bool truncated) {
        g_autofree TaskLabels *completed =
                draft->missing & ~thread_missing(draft->thread) ?
                        thread_complete_labels(draft->thread, draft->labels, draft->missing) :
                        NULL;

        Sample sample = {
                .time = draft->time + pipeline->realtime_offset,
                .event = draft->event,
                .cpu = draft->cpu,
                .value = draft->value,
                .task = completed ?: draft->labels,
                .cgroup = cgroup,
                .frames = pipeline->frames,
                .n_frames = n_frames,
                .stored = draft->stack,
                .in_kernel = draft->record->in_kernel,
                .truncated = truncated,
        };

        if (draft->sink)
                draft->sink(draft->userdata, &sample);
        else {
                store_add_sample(pipeline->stages.store, &sample);
                status_add(&samples_stored, 1);
        }
}

static void exclude(const Draft *draft) {
        if (draft->sink)
                draft->sink(draft->userdata, NULL);
        else
                status_add(&samples_excluded, 1);
}

static Confirmation confirm(const Stages *stages, const Draft *draft) {
        if (draft->stack.head == 0 || !store_has_stack(stages->store, draft->stack))
                return CONFIRMATION_REFUSED;
        return runtimes_confirm(draft->thread->process, draft->walked);
}

static void keep_walk(Pipeline *pipeline, Draft *draft, size_t n_frames, WalkEnd end) {
        Sample sample = { .frames = pipeline->frames,
                          .n_frames = n_frames,
                          .truncated = end != WALK_COMPLETE };

        draft->stack = store_add_stack(pipeline->stages.store, &sample);
        draft->end = end;
        draft->walked = pipeline->now;
}

/* Returns false if the sample should wait. */
static bool attempt(Pipeline *pipeline, Draft *draft, Patience patience) {
        const Stages *stages = &pipeline->stages;
        const SampleRecord *record = draft->record;
        Thread *thread = draft->thread;

        bool waits = !kernel_is_ready(stages->kernel, record->kernel, draft->time);
        if (waits && patience)
                return false;

        KernelActivity activity = kernel_activity(stages->kernel, record->kernel);
        if (is_idle(draft, activity)) {
                status_add(&samples_idle, 1);
                return true;
        }

        if (patience && (!tasks_are_settled(stages->tasks) ||
                         (thread->inspecting && (draft->missing || draft->cgroup_id == 0))))
                return false;

        CgroupView cgroup =
                cgroups_get(stages->cgroups, draft->cgroup_id ?: thread->cgroup_id, pipeline->now);
        if (cgroup.excluded && !cgroup.pending) {
                exclude(draft);
                return true;
        }

        Confirmation confirmation = cgroup.pending ? CONFIRMATION_REFUSED : confirm(stages, draft);
        if (confirmation == CONFIRMATION_GIVEN) {
                deliver(pipeline, draft, cgroup.labels, 0, draft->end != WALK_COMPLETE);
                status_add(walk_figures[draft->end], draft->event == EVENT_CPU);
                return true;
        }
        if (confirmation == CONFIRMATION_PENDING && patience)
                return false;
        draft->stack = (StoredStack){};

        Walk walk = { { stages->runtimes, pipeline->frames,
                        kernel_name_chain(stages->kernel, record->kernel, draft->time, pipeline->frames) },
                      pipeline->now,
                      pipeline->parked_size > PARKED_SIZE_CROWDED };
        AddressSpace space = { thread,
                               draft->missing & THREAD_PROCESS ? thread->process->mappings : draft->mappings,
                               draft->time };
        bool walked = has_user_side(record, activity);

        symbols_begin(stages->symbols, pipeline->now);
        WalkEnd end = walked ? walk_user_stack(&walk, stages->symbols, &space, record,
                                               patience ? &draft->guessing : NULL) :
                               WALK_COMPLETE;
        waits |= end == WALK_PENDING || cgroup.pending;
        if ((waits && patience) || (walk.coarse && patience == PATIENCE_FOR_DETAIL))
                return false;
        if (walk.unconfirmed) {
                if (!draft->sink)
                        keep_walk(pipeline, draft, walk.stack.n_frames, end);
                return false;
        }

        if (cgroup.excluded) {
                exclude(draft);
                return true;
        }

        deliver(pipeline, draft, cgroup.labels, walk.stack.n_frames, end != WALK_COMPLETE);
        if (draft->event == EVENT_CPU && !draft->sink)
                status_add(walked ? walk_figures[end] : &stacks_kernel_only, 1);
        if (waits)
                status_add(&samples_hurried, 1);
        return true;
}

static void *copy_into(void *destination, const void **source, size_t size) {
        const void *bytes = *source;

        *source = destination;
        return size > 0 ? mempcpy(destination, bytes, size) : destination;
}

static bool park(Pipeline *pipeline, const Draft *draft) {
        const SampleRecord *record = draft->record;
        size_t size = sizeof(Parked) + (record->kernel.length + record->user.length) * sizeof(uint64_t) +
                      record->capture.size + record->stack.size;

        if (pipeline->parked_size + size > pipeline->parked_size_max)
                return false;

        Parked *parked = g_malloc(size);
        *parked = (Parked){
                .link.data = parked, .draft = *draft, .record = *record, .since = pipeline->now, .size = size
        };
        parked->draft.record = &parked->record;
        parked->draft.labels = task_labels_copy(draft->labels);
        thread_ref(draft->thread);
        mappings_ref(draft->mappings);

        SampleRecord *own = &parked->record;
        void *next = copy_into(parked->words, (const void **) &own->kernel.addresses,
                               own->kernel.length * sizeof(uint64_t));
        next = copy_into(next, (const void **) &own->user.addresses, own->user.length * sizeof(uint64_t));
        next = copy_into(next, (const void **) &own->capture.bytes, own->capture.size);
        copy_into(next, (const void **) &own->stack.bytes, own->stack.size);

        g_queue_push_tail_link(&pipeline->parked, &parked->link);
        pipeline->parked_size += size;
        if (pipeline->parked_size > PARKED_SIZE_TRIMMED)
                pipeline->trim_at = pipeline->now + TRIM_AFTER;
        status_add(&samples_parked, 1);
        return true;
}

static void unpark(Pipeline *pipeline, Parked *parked) {
        g_queue_unlink(&pipeline->parked, &parked->link);
        pipeline->parked_size -= parked->size;

        g_free((TaskLabels *) parked->draft.labels);
        thread_unref(parked->draft.thread);
        mappings_unref(parked->draft.mappings);
        g_free(parked);
}

static Draft draft_of(const Pipeline *pipeline, const Record *record, Thread *thread) {
        return (Draft){
                .record = &record->sample,
                .time = record->time,
                .cpu = record->cpu,
                .thread = thread,
                .labels = thread_labels(thread),
                .mappings = thread->process->mappings,
                .missing = thread_missing(thread),
                .cgroup_id = tasks_sampled_cgroup(pipeline->stages.tasks, record),
        };
}

static void submit(Pipeline *pipeline, Draft *draft) {
        if (!attempt(pipeline, draft, PATIENCE_FOR_DETAIL) && !park(pipeline, draft))
                attempt(pipeline, draft, PATIENCE_NONE);
}

void pipeline_add(Pipeline *pipeline, const Record *record, unsigned event, uint64_t value) {
        Draft draft =
                draft_of(pipeline, record, tasks_sampled(pipeline->stages.tasks, record, pipeline->now));

        draft.event = event;
        draft.value = value;
        draft.may_be_idle = event == EVENT_CPU && record->pid == 0;
        submit(pipeline, &draft);
}

void pipeline_describe(Pipeline *pipeline, const Record *record, SampleSink sink, void *userdata) {
        Thread *thread = tasks_recall(pipeline->stages.tasks, record, pipeline->now);
        Draft draft = draft_of(pipeline, record, thread);

        draft.sink = sink;
        draft.userdata = userdata;
        submit(pipeline, &draft);
        thread_unref(thread);
}

static void resume(Pipeline *pipeline, bool last_time) {
        for (GList *link = pipeline->parked.head, *next; link; link = next) {
                Parked *parked = link->data;
                nsec_t waited = pipeline->now - parked->since;
                Patience patience = last_time || waited > PARK_TIMEOUT ? PATIENCE_NONE :
                                    waited > DETAIL_TIMEOUT            ? PATIENCE_FOR_RULES :
                                                                         PATIENCE_FOR_DETAIL;

                next = link->next;
                if (attempt(pipeline, &parked->draft, patience))
                        unpark(pipeline, parked);
        }

        /* A burst would otherwise stay resident, between what was allocated meanwhile. While they keep
         * coming, the next one would only fault it in again. */
        if (pipeline->trim_at > 0 && pipeline->now > pipeline->trim_at) {
                pipeline->trim_at = 0;
                malloc_trim(0);
        }
        status_set(&samples_parked_bytes, (int64_t) pipeline->parked_size);
}

void pipeline_resume(Pipeline *pipeline) {
        resume(pipeline, false);
}

bool pipeline_is_empty(const Pipeline *pipeline) {
        return pipeline->parked.length == 0;
}

void pipeline_set_time(Pipeline *pipeline, nsec_t now) {
        pipeline->now = now;
        pipeline->realtime_offset = clock_from_monotonic(CLOCK_REALTIME, 0);
}

Pipeline *pipeline_new(const Stages *stages) {
        Pipeline *pipeline = g_new0(Pipeline, 1);

        pipeline->stages = *stages;
        pipeline->parked_size_max = PARKED_SIZE_BASE + cpu_count_online() * PARKED_SIZE_PER_CPU;
        return pipeline;
}

void pipeline_free(Pipeline *pipeline) {
        resume(pipeline, true);
        g_free(pipeline);
}
