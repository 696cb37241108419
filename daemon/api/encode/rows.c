#include "daemon/api/encode/fields.h"
#include "daemon/api/encode/flame.h"
#include "daemon/api/encode/number.h"

#define ROWS_AT_ONCE 64
#define LEVEL ",\"level\":"
#define ROOT_OPENING "{\"label\":\"total\",\"kind\":\"root\""

typedef struct Stretch {
        size_t start, size;
} Stretch;

struct RowWriter {
        Profile *profile;
        Diff *diff;
        const Frame *frames;
        const ProfileNode *nodes, *base_nodes;
        size_t n_nodes, next;
        bool in_script, grouped;

        GString *head;
        const char *tail;
        GString *openings; /* what all the rows of a frame, or the row of a group, start with */
        GString *closing;  /* of the last row */
        Stretch *of_frames, *of_groups;
        const Frame *last_opened;
        Stretch last_rest;   /* of its opening, after the label */
        json_object *string; /* for escaping */
};

/* In JSON a "<" can only be inside a string, where its escape means the same and cannot end the element. */
static void append_json(const RowWriter *writer, GString *text, const char *json) {
        for (const char *angle; writer->in_script && (angle = strchr(json, '<')); json = angle + 1)
                g_string_append(g_string_append_len(text, json, angle - json), "\\u003c");
        string_append(text, json, strlen(json));
}

static void opening_add_string(RowWriter *writer, const char *prefix, const char *value) {
        json_object_set_string(writer->string, value);
        string_append(writer->openings, prefix, strlen(prefix));
        append_json(writer, writer->openings, json_text(writer->string));
}

static Stretch opening_of_frame(RowWriter *writer, const Frame *frame) {
        g_autofree char *at_line =
                frame->line > 0 ? g_strdup_printf("%s:%u", frame->name, frame->line) : NULL;
        const Frame *last = writer->last_opened;
        size_t start = writer->openings->len;

        opening_add_string(writer, "{\"label\":", at_line ?: frame->name);

        /* Many frames share the rest. */
        Stretch *rest = &writer->last_rest;
        if (last && last->kind == frame->kind && g_strcmp0(last->file, frame->file) == 0)
                g_string_append_len(writer->openings, writer->openings->str + rest->start,
                                    (gssize) rest->size);
        else {
                rest->start = writer->openings->len;
                opening_add_string(writer, ",\"kind\":", frame_kind_name(frame->kind));
                if (frame->file)
                        opening_add_string(writer, ",\"file\":", frame_file_name(frame));
                rest->size = writer->openings->len - rest->start;
        }
        writer->last_opened = frame;
        return (Stretch){ start, writer->openings->len - start };
}

static void row_close(GString *text, const ProfileNode *node, const ProfileNode *base) {
        string_append_unsigned(text, ",\"value\":", node->total_value);
        string_append_unsigned(text, ",\"self\":", node->self_value);
        string_append_unsigned(text, ",\"samples\":", node->total_samples);
        if (base) {
                string_append_unsigned(text, ",\"base_value\":", base->total_value);
                string_append_unsigned(text, ",\"base_self\":", base->self_value);
                string_append_unsigned(text, ",\"base_samples\":", base->total_samples);
        }
        string_append(text, "}", 1);
}

char *
profile_group_name(const Profile *profile, const Selection *selection, size_t group, const char *label) {
        const char *value = label_set_get(&profile->groups[group], label);

        if (value)
                return g_strdup(value);
        return group >= selection->limit ? g_strdup("[other]") : g_strdup_printf("[no %s]", label);
}

static Stretch opening_of_group(RowWriter *writer, const Selection *selection, size_t group) {
        const LabelSet *set = &writer->profile->groups[group];
        g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, g_free, true);
        g_autoptr(json_object) labels = json_object_new_object();
        size_t start = writer->openings->len;

        STRV_FOREACH (label, selection->by + 0)
                g_ptr_array_add(names, profile_group_name(writer->profile, selection, group, *label));
        FOREACH_ARRAY (label, set->items, set->n_items)
                json_set_string(labels, label->name, label->value);

        g_autofree char *name = g_strjoinv(" ", (char **) names->pdata);
        opening_add_string(writer, "{\"label\":", name);
        append_json(writer, g_string_append(writer->openings, ",\"kind\":\"group\",\"labels\":"),
                    json_text(labels));
        return (Stretch){ start, writer->openings->len - start };
}

static RowWriter *row_writer_new(RowWriter made, size_t n_frames, json_object *head, const Wrapping *page) {
        RowWriter *writer = g_memdup2(&made, sizeof(made));
        g_autoptr(GString) begun = json_list_begin(head, "rows");

        writer->in_script = page != NULL;
        writer->head = g_string_new(page ? page->before : "");
        writer->tail = page ? page->after : "";
        append_json(writer, writer->head, begun->str);

        writer->openings = g_string_new(NULL);
        writer->closing = g_string_new(NULL);
        writer->of_frames = g_new0(Stretch, n_frames);
        writer->string = json_object_new_string("");
        return writer;
}

RowWriter *row_writer_of_profile(Profile *profile,
                                 const Selection *selection,
                                 json_object *head,
                                 const Wrapping *page) {
        bool grouped = selection->by && *selection->by;
        RowWriter *writer = row_writer_new((RowWriter){ .profile = profile,
                                                        .frames = profile->frames,
                                                        .nodes = profile->nodes,
                                                        .n_nodes = profile->n_nodes,
                                                        .grouped = grouped },
                                           profile->n_frames, head, page);
        Amount total = profile->extent.total;

        writer->of_groups = g_new(Stretch, profile->n_groups);
        for (size_t i = 0; grouped && i < profile->n_groups; i++)
                writer->of_groups[i] = opening_of_group(writer, selection, i);
        if (grouped || profile->n_nodes == 0)
                row_close(g_string_append(writer->head, ROOT_OPENING LEVEL "0"),
                          &(ProfileNode){ .total_samples = total.samples, .total_value = total.value },
                          NULL);
        return writer;
}

RowWriter *row_writer_of_diff(Diff *diff, json_object *head) {
        RowWriter *writer = row_writer_new((RowWriter){ .diff = diff,
                                                        .frames = diff->frames,
                                                        .nodes = diff->nodes,
                                                        .base_nodes = diff->base_nodes,
                                                        .n_nodes = diff->n_nodes },
                                           diff->n_frames, head, NULL);

        if (diff->n_nodes == 0)
                row_close(g_string_append(writer->head, ROOT_OPENING LEVEL "0"), &(ProfileNode){},
                          &(ProfileNode){});
        return writer;
}

void row_writer_free(RowWriter *writer) {
        profile_free(writer->profile);
        diff_free(writer->diff);
        g_string_free(writer->head, true);
        g_string_free(writer->openings, true);
        g_string_free(writer->closing, true);
        g_free(writer->of_frames);
        g_free(writer->of_groups);
        json_object_put(writer->string);
        g_free(writer);
}

size_t row_writer_tree_bytes(const RowWriter *writer) {
        return writer->n_nodes * sizeof(ProfileNode) * (writer->base_nodes ? 2 : 1);
}

static bool weighs_as_previous(const ProfileNode *node) {
        return node->total_value == node[-1].total_value && node->self_value == node[-1].self_value &&
               node->total_samples == node[-1].total_samples;
}

static void write_row(RowWriter *writer, size_t i, GString *text) {
        const ProfileNode *node = &writer->nodes[i],
                          *base = writer->base_nodes ? &writer->base_nodes[i] : NULL;
        Stretch *opening = writer->grouped && node->level == 0 ? &writer->of_groups[node->group] :
                           node->frame != NODE_NONE            ? &writer->of_frames[node->frame] :
                                                                 NULL;

        if (opening && opening->size == 0)
                *opening = opening_of_frame(writer, &writer->frames[node->frame]);

        string_append(text, ",", i > 0 || writer->grouped);
        if (opening)
                string_append(text, writer->openings->str + opening->start, opening->size);
        else
                g_string_append(text, ROOT_OPENING);
        string_append_unsigned(text, LEVEL, node->level + writer->grouped);

        /* Most rows weigh what the one before does. */
        if (i == 0 || !weighs_as_previous(node) || (base && !weighs_as_previous(base)))
                row_close(g_string_truncate(writer->closing, 0), node, base);
        string_append(text, writer->closing->str, writer->closing->len);
}

bool row_writer_write(RowWriter *writer, GString *text) {
        size_t end = MIN(writer->next + ROWS_AT_ONCE, writer->n_nodes);

        if (writer->next == 0)
                string_append(text, writer->head->str, writer->head->len);
        while (writer->next < end)
                write_row(writer, writer->next++, text);
        if (end < writer->n_nodes)
                return true;

        g_string_append(g_string_append(text, "]}\n"), writer->tail);
        return false;
}
