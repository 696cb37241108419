#include "daemon/store/names.h"

#define ELLIPSIS "…"

/* Each kind's layout is written once, as a walk over its fields that either writes or reads them. */
typedef struct Walk {
        Bytes *out; /* NULL when reading */
        Cursor in;
} Walk;

static uint64_t walk_number(Walk *walk, uint64_t number) {
        if (!walk->out)
                return cursor_varint(&walk->in);

        bytes_append_varint(walk->out, number);
        return number;
}

static void write_string(Bytes *out, const char *string) {
        size_t length = strnlen(string, NAME_STRING_MAX + 1);
        const char *ending = "";

        if (length > NAME_STRING_MAX) {
                length = g_utf8_prev_char(string + NAME_STRING_MAX - strlen(ELLIPSIS) + 1) - string;
                ending = ELLIPSIS;
        }
        bytes_append_varint(out, length + strlen(ending) + 1);
        bytes_append(out, string, length);
        bytes_append(out, ending, strlen(ending) + 1);
}

static void walk_string(Walk *walk, const char **string) {
        if (!walk->out) {
                Span text = cursor_take(&walk->in, cursor_varint(&walk->in));
                bool ended = text.size > 0 && text.data[text.size - 1] == '\0';

                walk->in.failed |= text.size > 0 && !ended;
                *string = ended ? (const char *) text.data : NULL;
        } else if (*string)
                write_string(walk->out, *string);
        else
                bytes_append_varint(walk->out, 0);
}

static void walk_kind(Walk *walk, NameKind kind) {
        if (walk->out)
                walk->out->n = 0;
        if (walk_number(walk, kind) != kind)
                walk->in.failed = true;
}

static void walk_identity(Walk *walk, Identity *id) {
        id->dev = walk_number(walk, id->dev);
        id->inode = walk_number(walk, id->inode);
        id->started = (nsec_t) walk_number(walk, id->started);
}

static bool walk_event(Walk *walk, const char **name, const char **unit) {
        walk_kind(walk, NAME_EVENT);
        walk_string(walk, name);
        walk_string(walk, unit);
        return !walk->in.failed && *name;
}

static bool walk_frame(Walk *walk, NameKind kind, Frame *frame) {
        walk_kind(walk, kind);
        if (kind == NAME_MODULE) {
                walk_string(walk, &frame->file);
                walk_string(walk, &frame->build_id);
                return !walk->in.failed;
        }

        uint64_t flags = walk_number(walk, frame->kind | frame->named << 2 | frame->inlined << 3);
        frame->kind = flags & 3;
        frame->named = flags & 4;
        frame->inlined = flags & 8;
        walk_string(walk, &frame->name);
        walk_string(walk, &frame->source);
        return !walk->in.failed && frame->name;
}

static bool walk_cgroup(Walk *walk, CgroupLabels *c) {
        const char **strings[] = { &c->path,           &c->unit,     &c->container,   &c->container_id,
                                   &c->container_path, &c->image,    &c->image_id,    &c->pod,
                                   &c->k8s_namespace,  &c->workload, &c->service_name };

        walk_kind(walk, NAME_CGROUP);
        walk_identity(walk, &c->id);
        FOREACH_ARRAY (string, strings, G_N_ELEMENTS(strings))
                walk_string(walk, *string);
        return !walk->in.failed;
}

static bool walk_task(Walk *walk, NameKind kind, TaskLabels *task) {
        walk_kind(walk, kind);
        if (kind == NAME_PROGRAM) {
                task->uid = walk_number(walk, task->uid);
                walk_string(walk, &task->comm);
                walk_string(walk, &task->exe);
        } else if (kind == NAME_THREAD)
                walk_string(walk, &task->thread);
        else
                FOREACH_ARRAY (id, task->namespaces, NAMESPACE_KIND_COUNT)
                        walk_identity(walk, id);
        return !walk->in.failed;
}

void name_encode_event(Bytes *out, const char *name, const char *unit) {
        walk_event(&(Walk){ .out = out }, &name, &unit);
}

bool name_decode_event(Span name, const char **ret_name, const char **ret_unit) {
        return walk_event(&(Walk){ .in = { name } }, ret_name, ret_unit);
}

void name_encode_frame(Bytes *out, NameKind kind, const Frame *frame) {
        Frame copy = *frame;

        walk_frame(&(Walk){ .out = out }, kind, &copy);
}

bool name_decode_frame(Span name, NameKind kind, Frame *frame) {
        return walk_frame(&(Walk){ .in = { name } }, kind, frame);
}

uint64_t frame_function_key(const Frame *frame) {
        const char *file = basename(frame->file ?: "");
        uint64_t key = key_of_bytes(frame->name, strlen(frame->name), frame->kind == FRAME_KERNEL);

        return key_of_bytes(file, strlen(file), key) << 2 | 2 | (frame->kind == FRAME_PLUMBING);
}

void name_encode_cgroup(Bytes *out, const CgroupLabels *cgroup) {
        CgroupLabels copy = *cgroup;

        walk_cgroup(&(Walk){ .out = out }, &copy);
}

bool name_decode_cgroup(Span name, CgroupLabels *cgroup) {
        return walk_cgroup(&(Walk){ .in = { name } }, cgroup);
}

void name_encode_task(Bytes *out, NameKind kind, const TaskLabels *task) {
        TaskLabels copy = *task;

        walk_task(&(Walk){ .out = out }, kind, &copy);
}

bool name_decode_task(Span name, NameKind kind, TaskLabels *task) {
        return walk_task(&(Walk){ .in = { name } }, kind, task);
}
