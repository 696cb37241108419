#include <pthread.h>
#include <stdlib.h>

#include "daemon/status/status.h"
#include "daemon/store/intake.h"
#include "daemon/store/names.h"

/* Room past the budget in each array, for the sample that crosses it. */
#define SLACK (2 * MIB)

#define NEAR_LEVELS 8u

STATUS_COUNTER(store,
               unnamed_frames,
               "Frames stored without their names because one stack had too much text");

static Frame truncated_frame = { .name = "[truncated]" };
static Frame unnamed_frame = { .name = "[unknown]" };

static void intake_setup(void) {
        frame_seal(&truncated_frame);
        frame_seal(&unnamed_frame);
}

static uint32_t keys_add(Keys *keys, uint64_t key) {
        return table_intern(keys, &key, sizeof(key));
}

static uint32_t keys_find(const Keys *keys, uint64_t key) {
        return table_find(keys, &key, sizeof(key));
}

void intake_open(Intake *intake, size_t budget) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        int64_t id;

        pthread_once(&once, intake_setup);
        arc4random_buf(&id, sizeof(id));
        *intake = (Intake){ .view = { head_new(id, budget + SLACK), HEAD_SIZE_EMPTY }, .budget = budget };
        keys_add(&intake->names, 0);
        keys_add(&intake->nodes, 0);
}

HeadView intake_close(Intake *intake) {
        table_clear(&intake->names);
        table_clear(&intake->locations);
        table_clear(&intake->nodes);
        table_clear(&intake->tasks);
        table_clear(&intake->cgroups);
        vector_clear(&intake->prefixes);
        vector_clear(&intake->scratch);
        return intake->view;
}

static size_t keys_bytes(const Keys *keys) {
        return keys->n * sizeof(uint64_t) + keys->slots.n * sizeof(uint32_t);
}

size_t intake_bytes(const Intake *intake) {
        return head_view_bytes(&intake->view) + keys_bytes(&intake->names) + keys_bytes(&intake->locations) +
               keys_bytes(&intake->nodes) + keys_bytes(&intake->tasks);
}

static uint32_t text_size(const Intake *intake) {
        return intake->view.head->name_ends[intake->view.size.names - 1];
}

/* The id of the name in the scratch buffer. */
static NameId intern_name(Intake *intake) {
        const Bytes *name = &intake->scratch;
        NameId id = keys_add(&intake->names, key_of_bytes(name->items, name->n, 0));

        if (id == intake->view.size.names) {
                memcpy(intake->view.head->text + text_size(intake), name->items, name->n);
                intake->view.head->name_ends[id] = text_size(intake) + name->n;
                intake->view.size.names++;
        }
        return id;
}

NameId intake_event(Intake *intake, const char *name, const char *unit) {
        name_encode_event(&intake->scratch, name, unit);
        return intern_name(intake);
}

NameId intake_cgroup(Intake *intake, const CgroupLabels *cgroup) {
        KnownName *known = table_get(&intake->cgroups, &(KnownName){ cgroup->key }, sizeof(uint64_t));

        if (known->id == 0) {
                name_encode_cgroup(&intake->scratch, cgroup);
                known->id = intern_name(intake);
        }
        return known->id;
}

static NameId intern_task_name(Intake *intake, NameKind kind, const TaskLabels *task) {
        name_encode_task(&intake->scratch, kind, task);
        return intern_name(intake);
}

static NameId intern_frame_name(Intake *intake, NameKind kind, const Frame *frame) {
        name_encode_frame(&intake->scratch, kind, frame);
        return intern_name(intake);
}

static uint32_t intern_task(Intake *intake, const Sample *sample, const Event *event) {
        const TaskLabels *task = sample->task;
        uint32_t index =
                keys_add(&intake->tasks, hash_mix(hash_mix(task->key, sample->event), sample->cgroup->key));

        if (index == intake->view.size.tasks)
                intake->view.head->tasks[intake->view.size.tasks++] = (Task){
                        .event = intake_event(intake, event->name, event->unit),
                        .cgroup = intake_cgroup(intake, sample->cgroup),
                        .program = intern_task_name(intake, NAME_PROGRAM, task),
                        .thread = intern_task_name(intake, NAME_THREAD, task),
                        .namespaces = intern_task_name(intake, NAME_NAMESPACES, task),
                        .pid = task->pid,
                        .nspid = task->nspid,
                        .started = task->started,
                };
        return index;
}

static uint32_t intern_location(Intake *intake, const Frame *frame) {
        uint32_t index = keys_add(&intake->locations, frame->key);

        if (index < intake->view.size.locations)
                return index;

        if (text_size(intake) > intake->budget + SLACK / 2) {
                status_add(&store_unnamed_frames, 1);
                frame = &unnamed_frame;
        }
        intake->view.head->locations[intake->view.size.locations++] = (Location){
                .function = intern_frame_name(intake, NAME_FUNCTION, frame),
                .module = intern_frame_name(intake, NAME_MODULE, frame),
                .line = frame->line,
        };
        head_key_location(intake->view.head, index);
        return index;
}

/* The node of the longest prefix that has one. Mostly only the last few frames are new, so the search starts
 * from there. */
static uint32_t find_prefix(const Keys *nodes, const uint64_t *prefixes, size_t depth, size_t *ret_level) {
        size_t known = 0, unknown = depth + 1;
        uint32_t node = 0;

        for (size_t level = depth - MIN(depth, NEAR_LEVELS); level < depth; level++)
                table_prefetch(nodes, &prefixes[level + 1], sizeof(uint64_t));

        for (size_t level = depth, stride = 1; level > known; stride *= 2) {
                uint32_t found = keys_find(nodes, prefixes[level]);

                if (found == NONE)
                        unknown = level;
                else {
                        known = level;
                        node = found;
                }
                level = MAX((known + unknown) / 2, known == 0 ? unknown - MIN(stride, unknown) : 0);
        }
        *ret_level = known;
        return node;
}

/* Nodes are found by a hash of their whole path. So a known stack costs one look-up, and the known part of a
 * new one a short search, where a walk down the tree would miss the cache at every frame. */
uint32_t intake_stack(Intake *intake, const Sample *sample) {
        size_t n_frames = MIN(sample->n_frames, STACK_DEPTH_MAX);
        size_t depth = n_frames + (sample->truncated || sample->n_frames > n_frames);
        uint64_t *prefixes = vector_resize(&intake->prefixes, depth + 1);

        prefixes[0] = 0;
        if (depth > n_frames)
                prefixes[1] = hash_mix(0, truncated_frame.key);
        for (size_t level = depth - n_frames; level < depth; level++)
                prefixes[level + 1] = hash_mix(prefixes[level], sample->frames[depth - 1 - level]->key);

        FOREACH_ARRAY (frame, sample->frames, MIN(n_frames, NEAR_LEVELS / 2))
                table_prefetch(&intake->locations, &(*frame)->key, sizeof(uint64_t));

        size_t known;
        uint32_t node = find_prefix(&intake->nodes, prefixes, depth, &known);

        for (size_t level = known; level < depth; level++) {
                table_prefetch(&intake->nodes, &prefixes[level + 1], sizeof(uint64_t));
                if (depth - 1 - level < n_frames)
                        table_prefetch(&intake->locations, &sample->frames[depth - 1 - level]->key,
                                       sizeof(uint64_t));
        }
        for (; known < depth; known++) {
                size_t i = depth - 1 - known;
                uint32_t location =
                        intern_location(intake, i < n_frames ? sample->frames[i] : &truncated_frame);
                uint32_t child = keys_add(&intake->nodes, prefixes[known + 1]);

                if (child == intake->view.size.nodes)
                        intake->view.head->nodes[intake->view.size.nodes++] = (Node){ node, location };
                node = child;
        }
        return node;
}

void intake_add_sample(Intake *intake, const Sample *sample, const Event *event) {
        Tick tick = {
                .time = second_of(sample->time),
                .cpu = sample->cpu,
                .in_kernel = sample->in_kernel,
                .value = sample->value,
        };

        /* In this order, so that labels get their text before a deep stack can use it up. */
        tick.task = intern_task(intake, sample, event);
        tick.stack = sample->stored.head != 0 ? sample->stored.node : intake_stack(intake, sample);

        intake->view.head->ticks[intake->view.size.ticks++] = tick;
        head_size_cover_tick(&intake->view.size, tick.time);
}

void intake_add_cell(Intake *intake, const Cell *cell) {
        intake->view.head->cells[intake->view.size.cells++] = *cell;
        head_size_cover(&intake->view.size, cell->time);
}
