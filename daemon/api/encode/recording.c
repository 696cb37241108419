#include <inttypes.h>

#include "daemon/api/encode/recording.h"
#include "daemon/query/subject.h"

typedef struct Writer Writer;

struct Writer {
        const Recording *recording;
        const Selection *selection;
        void (*write_event)(Writer *writer, const RecordedEvent *event, GString *text);
        GString *head;
        size_t next;
        bool needs_comma;
        GHashTable *named; /* the threads that the trace has introduced */
};

static void writer_append(Writer *writer, GString *text, json_object *item) {
        g_string_append(g_string_append(text, writer->needs_comma ? ",\n" : "\n"), json_text(item));
        writer->needs_comma = true;
        json_object_put(item);
}

static bool writer_write(void *state, GString *text) {
        Writer *writer = state;
        const GPtrArray *events = writer->recording->events;

        if (writer->next == 0)
                g_string_append(text, writer->head->str);
        if (writer->next == events->len) {
                g_string_append(text, "]}\n");
                return false;
        }
        writer->write_event(writer, events->pdata[writer->next++], text);
        return true;
}

static void writer_free(void *state) {
        Writer *writer = state;

        g_string_free(writer->head, true);
        g_clear_pointer(&writer->named, g_hash_table_unref);
        g_free(writer);
}

static BodyStream writer_stream(Writer writer) {
        return (BodyStream){ writer_write, g_memdup2(&writer, sizeof(writer)), writer_free,
                             writer.recording->events->len * sizeof(RecordedEvent) +
                                     writer.recording->n_frames * sizeof(Frame *) };
}

static bool frame_is_shown(const Writer *writer, const Frame *frame) {
        return frame->kind != FRAME_PLUMBING || writer->selection->plumbing;
}

static json_object *labels_to_json(const RecordedEvent *event) {
        Subject subject = { event->cgroup, *event->task, event->cpu };
        json_object *labels = json_object_new_object();
        LabelValue value;

        for (LabelId id = 0; id < LABEL_OF_HOST; id++)
                if (subject_label(&subject, id, NULL, &value))
                        json_set_string(labels, label_name(id), value.text);
        return labels;
}

static void write_json_event(Writer *writer, const RecordedEvent *event, GString *text) {
        json_object *object = json_object_new_object();

        json_set_string(object, "event", event->name);
        json_set_time(object, "time", event->time + writer->recording->realtime_offset);
        json_set_count(object, "monotonic_ns", event->time);
        json_set_count(object, "cpu", event->cpu);
        json_set_count(object, "count", event->count);
        if (event->task->pid != ID_UNKNOWN) {
                json_set_count(object, "pid", event->task->pid);
                json_set_count(object, "tid", event->tid);
        }
        json_set(object, "labels", labels_to_json(event));
        json_set_bool(object, "truncated", event->truncated);

        json_object *stack = json_set(object, "stack", json_object_new_array());
        for (size_t i = event->n_frames; i-- > 0;) {
                Frame frame = *event->frames[i];

                if (!writer->selection->lines) {
                        frame.source = NULL;
                        frame.line = 0;
                }
                if (frame_is_shown(writer, &frame))
                        json_set_function(json_append(stack, json_object_new_object()), &frame);
        }
        writer_append(writer, text, object);
}

BodyStream recording_json(const Recording *recording, const Selection *selection, json_object *head) {
        json_set_time(head, "from", MIN(recording->from + NSEC_PER_USEC - 1, recording->until));
        json_set_time(head, "until", recording->until);
        return writer_stream(
                (Writer){ recording, selection, write_json_event, json_list_begin(head, "events") });
}

static json_object *trace_event_new(const RecordedEvent *event, const char *phase, const char *name) {
        json_object *object = json_object_new_object();
        bool has_task = event->task->pid != ID_UNKNOWN;

        json_set_string(object, "ph", phase);
        json_set_string(object, "name", name);
        json_set_count(object, "pid", has_task ? event->task->pid : 0);
        json_set_count(object, "tid", has_task ? event->tid : 0);
        return object;
}

static void write_trace_name(
        Writer *writer, const RecordedEvent *event, const char *kind, const char *name, GString *text) {
        if (!name)
                return;

        json_object *object = trace_event_new(event, "M", kind);
        json_set_string(json_set(object, "args", json_object_new_object()), "name", name);
        writer_append(writer, text, object);
}

static void write_trace_event(Writer *writer, const RecordedEvent *event, GString *text) {
        if (g_hash_table_add(writer->named, GUINT_TO_POINTER(event->tid))) {
                write_trace_name(writer, event, "process_name", event->task->comm, text);
                write_trace_name(writer, event, "thread_name", event->task->thread, text);
        }

        json_object *object = trace_event_new(event, "i", event->name);
        GString *microseconds = g_string_new(NULL);

        g_string_printf(microseconds, "%" PRId64 ".%03" PRId64, event->time / NSEC_PER_USEC,
                        event->time % NSEC_PER_USEC);
        json_set_verbatim(object, "ts", microseconds);
        json_set_string(object, "cat", "perfd");
        json_set_string(object, "s", "t");

        json_object *arguments = json_set(object, "args", labels_to_json(event));
        json_set_time(arguments, "time", event->time + writer->recording->realtime_offset);

        json_object *stack = json_set(arguments, "stack", json_object_new_array());
        if (event->truncated)
                json_append(stack, json_object_new_string("[truncated]"));
        for (size_t i = event->n_frames; i-- > 0;)
                if (frame_is_shown(writer, event->frames[i]))
                        json_append(stack, json_object_new_string(event->frames[i]->name));
        writer_append(writer, text, object);
}

/* Nothing may come before the events: some releases of Perfetto know the format by its first bytes. */
BodyStream recording_trace(const Recording *recording, const Selection *selection) {
        return writer_stream((Writer){ recording, selection, write_trace_event,
                                       g_string_new("{\"traceEvents\":["),
                                       .named = g_hash_table_new(NULL, NULL) });
}
