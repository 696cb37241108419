/* Shows each frame of a sample to the runtimes of its process. */

#include "daemon/runtimes/instance.h"

#define PREFETCH_SIZE KIB

static bool shows_file(const Mapping *mapping, const Instance *instance) {
        return mapping && mapping->file && mapping->file->inode == instance->inode &&
               mapping->file->dev == instance->dev;
}

void runtime_walks_begin(RuntimeWalks *walks, const RuntimeWalk *common, const SampleRecord *sample) {
        const Tenancy *tenancy = common->space->thread->process->runtimes.data;

        frames_trim(common->stack->runtimes);
        walks->n = 0;
        for (GList *link = tenancy->instances.head; link; link = link->next) {
                Instance *instance = link->data;

                if (instance->is_stale || instance->is_rejected ||
                    !shows_file(mappings_find(common->space->mappings, instance->address), instance))
                        continue;

                RuntimeWalk *walk = &walks->items[walks->n++];
                *walk = *common;
                walk->process = &instance->public;
                walk->capture = instance_capture(instance, sample, common->time);
                prefetch_bytes(walk->capture.bytes, MIN(walk->capture.size, PREFETCH_SIZE));
                instance->used = common->now;
        }
}

RuntimeStep runtime_walks_step(RuntimeWalks *walks) {
        const RuntimeWalk *first = walks->items;
        uint64_t address = unwinder_address(first->unwinder);
        const Mapping *mapping = first->mapping && mapping_holds(first->mapping, address) ?
                                         first->mapping :
                                         mappings_find(first->space->mappings, address);
        RuntimeStep result = RUNTIME_DECLINED;

        FOREACH_ARRAY (walk, walks->items, walks->n) {
                walk->mapping = mapping;
                walk->in_file = shows_file(mapping, (const Instance *) walk->process);

                RuntimeStep step = walk->process->file->module->step(walk);
                if (step == RUNTIME_PLUMBING)
                        result = step;
                else if (step != RUNTIME_DECLINED && (step != RUNTIME_PENDING || walk->may_wait))
                        return step;
        }
        return result;
}

bool runtime_walks_must_wait(const RuntimeWalks *walks) {
        FOREACH_ARRAY (walk, walks->items, walks->n)
                if (walk->must_wait)
                        return true;
        return false;
}

bool runtime_walks_must_confirm(const RuntimeWalks *walks) {
        FOREACH_ARRAY (walk, walks->items, walks->n)
                if (walk->must_confirm)
                        return true;
        return false;
}

void runtime_walks_end(RuntimeWalks *walks) {
        FOREACH_ARRAY (walk, walks->items, walks->n)
                if (walk->process->file->module->end)
                        walk->process->file->module->end(walk);
}

void runtime_append(RuntimeWalk *walk, const Frame *frame) {
        stack_append(walk->stack, frame);
}

bool runtime_find_code(RuntimeWalk *walk, Code *ret) {
        Symbols *symbols = walk->stack->runtimes->symbols;
        uint64_t address = unwinder_address(walk->unwinder);

        symbols_find(symbols, walk->space, address, ret);
        if (ret->rule && ret->frames.n == 0)
                ret->frames = symbols_unknown(symbols, walk->space, address);
        return ret->rule != NULL;
}

void runtime_append_hidden(RuntimeWalk *walk, const Code *code) {
        FOREACH_ARRAY (frame, code->frames.items, code->frames.n)
                stack_append(walk->stack, runtimes_hide(walk->stack->runtimes, frame));
}
