#include <string.h>

#include "daemon/events/recorder/recording.h"

#define FRAMES_MAX 1000000

static void recorded_event_free(void *p) {
        RecordedEvent *event = p;

        g_free(event->frames);
        g_free(event);
}

Recording *recording_new(const char *event, nsec_t from, nsec_t until, size_t limit) {
        Recording *recording = g_atomic_rc_box_new(Recording);

        *recording = (Recording){
                .event = g_strdup(event),
                .from = from,
                .until = until,
                .limit = MIN(limit, RECORDING_EVENTS_MAX),
                .events = g_ptr_array_new_with_free_func(recorded_event_free),
                .tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .frames = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .names = g_string_chunk_new(KIB),
        };
        return recording;
}

Recording *recording_ref(Recording *recording) {
        return g_atomic_rc_box_acquire(recording);
}

static void recording_clear(void *p) {
        Recording *recording = p;

        g_free(recording->event);
        g_ptr_array_unref(recording->events);
        g_hash_table_unref(recording->tasks);
        g_hash_table_unref(recording->cgroups);
        g_hash_table_unref(recording->frames);
        g_string_chunk_free(recording->names);
}

void recording_unref(Recording *recording) {
        g_atomic_rc_box_release_full(recording, recording_clear);
}

bool recording_is_full(const Recording *recording) {
        return recording->events->len >= recording->limit || recording->n_frames >= FRAMES_MAX;
}

RecordedEvent *recording_add(Recording *recording, const RecordedEvent *event) {
        RecordedEvent *added = g_memdup2(event, sizeof(*event));

        added->recording = recording;
        added->name = g_string_chunk_insert_const(recording->names, event->name);
        g_ptr_array_add(recording->events, added);
        return added;
}

/* The table's own copy of a frame or a set of labels. */
#define INTERN(table, item, copy)                                                                           \
        ({                                                                                                  \
                void *key_ = GSIZE_TO_POINTER((item)->key), *own_ = g_hash_table_lookup((table), key_);     \
                if (!own_)                                                                                  \
                        g_hash_table_insert((table), key_, own_ = (copy) (item));                           \
                own_;                                                                                       \
        })

void recorded_event_describe(RecordedEvent *event, const Sample *sample) {
        Recording *recording = event->recording;

        event->task = INTERN(recording->tasks, sample->task, task_labels_copy);
        event->cgroup = INTERN(recording->cgroups, sample->cgroup, cgroup_labels_copy);
        event->truncated = sample->truncated;
        event->frames = g_new(const Frame *, sample->n_frames);
        FOREACH_ARRAY (frame, sample->frames, sample->n_frames)
                event->frames[event->n_frames++] = INTERN(recording->frames, *frame, frame_copy);
        recording->n_frames += sample->n_frames;
}

/* A total order, so that events of one instant come the same way in every reading. */
static int recorded_event_compare(const void *p, const void *q) {
        const RecordedEvent *a = *(const RecordedEvent **) p, *b = *(const RecordedEvent **) q;

        return CMP(a->time, b->time)            ?:
                       CMP(a->cpu, b->cpu)      ?:
                       strcmp(a->name, b->name) ?:
                                                  CMP(a->count, b->count);
}

void recording_sort(Recording *recording) {
        g_ptr_array_sort(recording->events, recorded_event_compare);
}
