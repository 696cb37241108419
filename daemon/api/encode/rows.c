#include "daemon/api/encode/fields.h"
#include "daemon/api/encode/flame.h"
#include "daemon/api/encode/number.h"

#define ROW_SIZE_GUESS 160

typedef struct RowWriter {
        GString *text;
        const Frame *frames;
        GPtrArray *openings;        /* owns the texts that rows start with */
        const char **opening_texts; /* by frame, so that a name is escaped once */
} RowWriter;

static RowWriter row_writer_make(const Frame *frames, size_t n_frames, size_t n_nodes) {
        return (RowWriter){ g_string_append_c(g_string_sized_new(n_nodes * ROW_SIZE_GUESS), '['), frames,
                            g_ptr_array_new_with_free_func(g_free), g_new0(const char *, n_frames) };
}

static GString *row_writer_finish(RowWriter *writer) {
        g_ptr_array_unref(writer->openings);
        g_free(writer->opening_texts);
        writer->text->str[writer->text->len - 1] = ']';
        return writer->text;
}

static json_object *row_new(const char *label, const char *kind) {
        json_object *row = json_object_new_object();

        json_set_string(row, "label", label);
        json_set_string(row, "kind", kind);
        return row;
}

/* Takes the row, and gives its text without the closing brace. */
static const char *row_open(RowWriter *writer, json_object *row) {
        const char *text = json_text(row);
        char *opening = g_strndup(text, strlen(text) - 1);

        json_object_put(row);
        g_ptr_array_add(writer->openings, opening);
        return opening;
}

static const char *row_open_frame(RowWriter *writer, uint32_t index) {
        if (!writer->opening_texts[index]) {
                const Frame *frame = &writer->frames[index];
                g_autofree char *at_line =
                        frame->line > 0 ? g_strdup_printf("%s:%u", frame->name, frame->line) : NULL;
                json_object *row = row_new(at_line ?: frame->name, frame_kind_name(frame->kind));

                json_set_string(row, "file", frame_file_name(frame));
                writer->opening_texts[index] = row_open(writer, row);
        }
        return writer->opening_texts[index];
}

static void row_write(RowWriter *writer,
                      const char *opening,
                      unsigned level,
                      const ProfileNode *node,
                      const ProfileNode *base) {
        GString *text = writer->text;

        string_append(text, opening, strlen(opening));
        string_append_unsigned(text, ",\"level\":", level);
        string_append_unsigned(text, ",\"value\":", node->total_value);
        string_append_unsigned(text, ",\"self\":", node->self_value);
        string_append_unsigned(text, ",\"samples\":", node->total_samples);
        if (base) {
                string_append_unsigned(text, ",\"base_value\":", base->total_value);
                string_append_unsigned(text, ",\"base_self\":", base->self_value);
                string_append_unsigned(text, ",\"base_samples\":", base->total_samples);
        }
        string_append(text, "},", 2);
}

char *
profile_group_name(const Profile *profile, const Selection *selection, size_t group, const char *label) {
        const char *value = label_set_get(&profile->groups[group], label);

        if (value)
                return g_strdup(value);
        return group >= selection->limit ? g_strdup("[other]") : g_strdup_printf("[no %s]", label);
}

static json_object *group_row_new(const Profile *profile, const Selection *selection, size_t group) {
        const LabelSet *set = &profile->groups[group];
        g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, g_free, true);

        STRV_FOREACH (label, selection->by + 0)
                g_ptr_array_add(names, profile_group_name(profile, selection, group, *label));

        g_autofree char *name = g_strjoinv(" ", (char **) names->pdata);
        json_object *row = row_new(name, "group"),
                    *labels = json_set(row, "labels", json_object_new_object());
        FOREACH_ARRAY (label, set->items, set->n_items)
                json_set_string(labels, label->name, label->value);
        return row;
}

GString *profile_to_rows(const Profile *profile, const Selection *selection) {
        RowWriter writer = row_writer_make(profile->frames, profile->n_frames, profile->n_nodes);
        const char *root = row_open(&writer, row_new("total", "root"));
        bool grouped = selection->by && *selection->by;
        Amount total = profile->extent.total;

        if (grouped || profile->n_nodes == 0)
                row_write(&writer, root, 0,
                          &(ProfileNode){ .total_samples = total.samples, .total_value = total.value },
                          NULL);

        FOREACH_ARRAY (node, profile->nodes, profile->n_nodes) {
                const char *opening = root;

                if (node->frame != NODE_NONE)
                        opening = row_open_frame(&writer, node->frame);
                else if (grouped)
                        opening = row_open(&writer, group_row_new(profile, selection, node->group));
                row_write(&writer, opening, node->level + grouped, node, NULL);
        }
        return row_writer_finish(&writer);
}

GString *diff_to_rows(const Diff *diff) {
        RowWriter writer = row_writer_make(diff->frames, diff->n_frames, diff->n_nodes);
        const char *root = row_open(&writer, row_new("total", "root"));

        if (diff->n_nodes == 0)
                row_write(&writer, root, 0, &(ProfileNode){}, &(ProfileNode){});

        for (size_t i = 0; i < diff->n_nodes; i++) {
                const ProfileNode *node = &diff->nodes[i];

                row_write(&writer, node->frame == NODE_NONE ? root : row_open_frame(&writer, node->frame),
                          node->level, node, &diff->base_nodes[i]);
        }
        return row_writer_finish(&writer);
}
