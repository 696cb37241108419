#include <string.h>
#include <xxhash.h>

#include "daemon/sample/sample.h"

#define FRAME_STRINGS(f) &(f)->name, &(f)->file, &(f)->build_id, &(f)->source
#define TASK_STRINGS(t) &(t)->comm, &(t)->thread, &(t)->exe
#define CGROUP_STRINGS(c)                                                                                   \
        &(c)->path, &(c)->unit, &(c)->container, &(c)->container_id, &(c)->container_path, &(c)->image,     \
                &(c)->image_id, &(c)->pod, &(c)->k8s_namespace, &(c)->workload, &(c)->service_name

/* A NULL-terminated list of the string fields of one object. */
#define FIELDS(...) ((const char **[]){ __VA_ARGS__, NULL })

/* Secret, so that no process can choose a name whose key is another's. */
static uint64_t seed;

__attribute__((constructor)) static void seed_setup(void) {
        seed = (uint64_t) g_random_int() << 32 | g_random_int();
}

uint64_t key_of_bytes(const void *bytes, size_t size, uint64_t key_so_far) {
        return XXH3_64bits_withSeed(bytes, size, seed ^ key_so_far);
}

static uint64_t hash_fields(const void *numbers, size_t size, const char **const *fields) {
        uint64_t hash = XXH3_64bits_withSeed(numbers, size, seed);

        for (; *fields; fields++)
                hash = XXH3_64bits_withSeed(**fields, **fields ? strlen(**fields) + 1 : 0, hash);
        return hash;
}

static void *copy_with_fields(const void *object, size_t size, const char *const *const *fields) {
        size_t total = size;

        STRV_FOREACH (field, fields)
                total += **field ? strlen(**field) + 1 : 0;

        char *copy = memcpy(g_malloc(total), object, size), *next = copy + size;
        STRV_FOREACH (field, fields)
                if (**field) {
                        *(const char **) (copy + ((const char *) *field - (const char *) object)) = next;
                        next = stpcpy(next, **field) + 1;
                }
        return copy;
}

#define COPY_WITH_FIELDS(object, ...)                                                                       \
        copy_with_fields(object, sizeof(*(object)), (const char *const *const[]){ __VA_ARGS__, NULL })

void frame_seal(Frame *frame) {
        uint32_t numbers[] = { frame->line, frame->kind, frame->named, frame->inlined };

        frame->key = hash_fields(numbers, sizeof(numbers), FIELDS(FRAME_STRINGS(frame)));
}

void task_labels_seal(TaskLabels *labels) {
        uint64_t numbers[] = { labels->pid, labels->nspid, labels->uid, labels->started,
                               XXH3_64bits_withSeed(labels->namespaces, sizeof(labels->namespaces), seed) };

        labels->key = hash_fields(numbers, sizeof(numbers), FIELDS(TASK_STRINGS(labels)));
}

void cgroup_labels_seal(CgroupLabels *labels) {
        labels->key = hash_fields(&labels->id, sizeof(labels->id), FIELDS(CGROUP_STRINGS(labels)));
}

Frame *frame_copy(const Frame *frame) {
        Frame *copy = COPY_WITH_FIELDS(frame, FRAME_STRINGS(frame));

        frame_seal(copy);
        return copy;
}

TaskLabels *task_labels_copy(const TaskLabels *labels) {
        TaskLabels *copy = COPY_WITH_FIELDS(labels, TASK_STRINGS(labels));

        task_labels_seal(copy);
        return copy;
}

CgroupLabels *cgroup_labels_copy(const CgroupLabels *labels) {
        CgroupLabels *copy = COPY_WITH_FIELDS(labels, CGROUP_STRINGS(labels));

        cgroup_labels_seal(copy);
        return copy;
}
