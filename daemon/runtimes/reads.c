/* Runs the modules' reads on helper threads, and makes sure that the bytes were those of the right program.
 */

#include "daemon/runtimes/instance.h"
#include "daemon/status/status.h"

STATUS_COUNTER(runtimes, reads, "Batches of reads from the memory of a runtime");
STATUS_COUNTER(runtimes, read_bytes, "Bytes asked for in those reads");

typedef struct ReadJob {
        Job job;
        Instance *instance;
        Thread *thread; /* keeps the process, and so the instance */

        const RuntimeModule *module;
        void *batch;
        Target target;
        bool is_sealed;
        TargetSeal seal;
        int result;
        nsec_t began, finished;
} ReadJob;

bool runtime_want_read(RuntimeProcess *process) {
        Instance *instance = (Instance *) process;

        process->is_gone |= !process_live_thread(instance->tenancy->process);
        if (process->is_gone)
                return false;

        if (!instance->is_wanted)
                g_ptr_array_add(instance->runtimes->wanting, instance);
        process->reading = instance->is_wanted = true;
        return true;
}

static void read_run(Job *job) {
        ReadJob *read = (ReadJob *) job;

        read->began = clock_now(CLOCK_MONOTONIC);
        read->result = read->is_sealed ? 0 : target_read_seal(read->target.tid, &read->seal);
        if (read->result >= 0) {
                read->module->read(read->batch, &read->target);
                read->result = target_check_seal(read->target.tid, &read->seal);
        }
        read->finished = clock_now(CLOCK_MONOTONIC);
}

static void read_apply(ReadJob *read) {
        Instance *instance = read->instance;
        RuntimeProcess *process = &instance->public;
        int r = read->result;

        if (r == -EPERM || r == -EACCES)
                status_feature_off(read->module->name,
                                   "cannot read the memory of a process: %s. It needs %s.", g_strerror(-r),
                                   "CAP_SYS_PTRACE");

        /* A thread that has just ended says nothing of the others. */
        process->is_gone |= r < 0 && r != -ESRCH && r != -ENOENT;
        instance->is_stale |= r == -ESTALE || r == -EBUSY;
        if (r >= 0) {
                instance->is_sealed = true;
                instance->seal = read->seal;
        }

        instance->is_being_read = false;
        process->reading = instance->is_wanted;
        read->module->finish_read(process, read->batch, r >= 0, read->began);

        instance->read = read->began;
        instance->tenancy->confirmed = MAX(instance->tenancy->confirmed, read->began);
        if (r < 0 || process->was_surprised)
                instance->tenancy->surprised = clock_now(CLOCK_MONOTONIC);
        process->was_surprised = false;

        status_add(&runtimes_reads, 1);
        status_add(&runtimes_read_bytes, (int64_t) read->target.n_bytes);
        g_clear_pointer(&read->thread, thread_unref);
        g_free(read);
}

static void read_finish(Job *job) {
        ReadJob *read = (ReadJob *) job;

        /* After -ESRCH, the drain tells which threads are left. */
        if (read->is_sealed && read->result != -ESRCH)
                read_apply(read);
        else
                g_queue_push_tail(&read->instance->runtimes->unsealed, read);
}

static void read_start(Instance *instance) {
        const Process *process = instance->tenancy->process;
        const RuntimeModule *module = instance->public.file->module;
        Thread *thread = (Thread *) process_live_thread(process);

        instance->is_wanted = false;
        instance->public.is_gone |= !thread;
        instance->public.reading = instance->is_being_read = !instance->public.is_gone;
        if (instance->public.is_gone)
                return;

        ReadJob *read = g_new(ReadJob, 1);
        *read = (ReadJob){
                .job = { .lane = LANE(LANE_PROCESS, process->pid), .run = read_run, .finish = read_finish },
                .instance = instance,
                .thread = thread_ref(thread),
                .module = module,
                .batch = module->prepare_read(&instance->public),
                .target.tid = thread->tid,
                .is_sealed = instance->is_sealed,
                .seal = instance->seal,
                .result = -EBUSY,
        };
        offload_submit(instance->runtimes->offload, &read->job);
}

void runtimes_flush(Runtimes *runtimes) {
        for (unsigned i = runtimes->wanting->len; i-- > 0;)
                if (!((Instance *) runtimes->wanting->pdata[i])->is_being_read)
                        read_start(g_ptr_array_steal_index_fast(runtimes->wanting, i));
}

Confirmation runtimes_confirm(const Process *process, nsec_t walked) {
        const Tenancy *tenancy = process->runtimes.data;

        if (tenancy->surprised >= walked)
                return CONFIRMATION_REFUSED;

        for (GList *link = tenancy->instances.head; link; link = link->next) {
                const Instance *instance = link->data;

                if (instance->public.is_gone && instance->read < walked)
                        return CONFIRMATION_REFUSED;
                if (instance->public.reading && instance->read < walked)
                        return CONFIRMATION_PENDING;
        }
        return tenancy->confirmed >= walked ? CONFIRMATION_GIVEN : CONFIRMATION_REFUSED;
}

bool runtimes_await_drain(const Runtimes *runtimes) {
        return runtimes->unsealed.length > 0;
}

void runtimes_drained(Runtimes *runtimes, nsec_t until) {
        for (ReadJob *read; (read = g_queue_peek_head(&runtimes->unsealed)) && read->finished <= until;) {
                if (read->thread->superseded)
                        read->result = -ESRCH;
                else if (read->result < 0 && !read->thread->exited)
                        read->instance->is_stale = read->instance->public.is_gone = true;
                read_apply(g_queue_pop_head(&runtimes->unsealed));
        }
}

void reads_discard(Runtimes *runtimes) {
        for (ReadJob *read; (read = g_queue_pop_head(&runtimes->unsealed));) {
                read->result = -ESRCH;
                read_apply(read);
        }
}
