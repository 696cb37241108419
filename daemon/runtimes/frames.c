/* Frames that are made of names out of a process. */

#include <string.h>

#include "daemon/runtimes/instance.h"

#define GENERATION_SIZE_MAX (2 * MIB)
#define ENTRY_OVERHEAD 48

static char *text_from(const char *untrusted) {
        return untrusted ? g_utf8_make_valid(untrusted, (gssize) strnlen(untrusted, WORKER_TEXT_MAX)) : NULL;
}

Frame *runtime_frame_new(const Frame *untrusted) {
        g_autofree char *name = text_from(untrusted->name), *file = text_from(untrusted->file);
        g_autofree char *source = text_from(untrusted->source);
        Frame frame = *untrusted;

        frame.name = name;
        frame.file = file;
        frame.source = source;
        return frame_copy(&frame);
}

static const Frame *keep(Runtimes *runtimes, uint64_t key, Frame *frame) {
        runtimes->frames_size += ENTRY_OVERHEAD + sizeof(*frame) + strlen(frame->name) +
                                 strlen(frame->file ?: "") + strlen(frame->source ?: "");
        g_hash_table_insert(runtimes->frames, GSIZE_TO_POINTER(key), frame);
        return frame;
}

static const Frame *find(Runtimes *runtimes, uint64_t key) {
        RecentFrame *recent = &runtimes->recent_frames[key % RECENT_FRAMES];

        if (recent->key == key)
                return recent->frame;

        void *frame = g_hash_table_lookup(runtimes->frames, GSIZE_TO_POINTER(key));
        if (!frame &&
            g_hash_table_steal_extended(runtimes->older_frames, GSIZE_TO_POINTER(key), NULL, &frame))
                keep(runtimes, key, frame);
        if (frame)
                *recent = (RecentFrame){ key, frame };
        return frame;
}

const Frame *runtime_frame_find(RuntimeWalk *walk, uint64_t key) {
        return find(walk->stack->runtimes, key);
}

const Frame *runtime_frame_keep(RuntimeWalk *walk, uint64_t key, const Frame *untrusted) {
        Runtimes *runtimes = walk->stack->runtimes;

        return find(runtimes, key) ?: keep(runtimes, key, runtime_frame_new(untrusted));
}

bool runtime_run_repeat(RuntimeWalk *walk, uint64_t key) {
        const Run *runs = walk->stack->runtimes->runs;

        walk->run_start = walk->stack->n_frames;
        if (!runs || runs[key % RUNS].key != key)
                return false;

        FOREACH_ARRAY (frame, runs[key % RUNS].frames, RUN_FRAMES_MAX)
                if (*frame)
                        stack_append(walk->stack, *frame);
        return true;
}

void runtime_run_keep(RuntimeWalk *walk, uint64_t key) {
        const Stack *stack = walk->stack;
        Runtimes *runtimes = stack->runtimes;
        size_t n = stack->n_frames - walk->run_start;
        Run run = { key };

        if (n > RUN_FRAMES_MAX || stack->overflowed)
                return;

        memcpy(run.frames, stack->frames + walk->run_start, n * sizeof(*run.frames));
        runtimes->runs = runtimes->runs ?: g_aligned_alloc0(RUNS, sizeof(Run), alignof(Run));
        runtimes->runs[key % RUNS] = run;
}

bool runtime_frame_is_kept(RuntimeProcess *process, uint64_t key) {
        return find(((Instance *) process)->runtimes, key) != NULL;
}

void runtime_frame_store(RuntimeProcess *process, uint64_t key, const Frame *untrusted) {
        if (!runtime_frame_is_kept(process, key))
                keep(((Instance *) process)->runtimes, key, runtime_frame_new(untrusted));
}

const Frame *runtimes_hide(Runtimes *runtimes, const Frame *frame) {
        const Frame *known = find(runtimes, ~frame->key);
        if (known)
                return known;

        Frame hidden = *frame;
        hidden.kind = FRAME_PLUMBING;
        return keep(runtimes, ~frame->key, frame_copy(&hidden));
}

void frames_trim(Runtimes *runtimes) {
        GHashTable *emptied = runtimes->older_frames;

        if (runtimes->frames_size < GENERATION_SIZE_MAX)
                return;

        g_hash_table_remove_all(emptied);
        runtimes->older_frames = runtimes->frames;
        runtimes->frames = emptied;
        runtimes->frames_size = 0;
        g_clear_pointer(&runtimes->runs, g_aligned_free);
        memset(runtimes->recent_frames, 0, sizeof(runtimes->recent_frames));
}
