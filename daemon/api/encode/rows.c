#include "daemon/api/encode/fields.h"
#include "daemon/api/encode/flame.h"
#include "daemon/api/encode/number.h"

typedef struct Stretch {
        size_t start, size;
} Stretch;

typedef struct RowWriter {
        GString *text;
        const Frame *frames;
        Stretch *openings;   /* by frame: where in text its first row has what all its rows share */
        json_object *string; /* for escaping */
} RowWriter;

static RowWriter row_writer_make(GString *text, const Frame *frames, size_t n_frames) {
        return (RowWriter){ text, frames, g_new0(Stretch, n_frames), json_object_new_string("") };
}

static void row_writer_done(RowWriter *writer) {
        g_free(writer->openings);
        json_object_put(writer->string);
}

static void row_add_string(RowWriter *writer, const char *prefix, const char *value) {
        json_object_set_string(writer->string, value);
        g_string_append(g_string_append(writer->text, prefix), json_text(writer->string));
}

static void row_open_frame(RowWriter *writer, uint32_t index) {
        GString *text = writer->text;

        if (index == NODE_NONE) {
                g_string_append(text, "{\"label\":\"total\",\"kind\":\"root\"");
                return;
        }

        Stretch *opening = &writer->openings[index];
        if (opening->size > 0) {
                string_append(text, text->str + opening->start, opening->size);
                return;
        }

        const Frame *frame = &writer->frames[index];
        g_autofree char *at_line =
                frame->line > 0 ? g_strdup_printf("%s:%u", frame->name, frame->line) : NULL;

        opening->start = text->len;
        row_add_string(writer, "{\"label\":", at_line ?: frame->name);
        row_add_string(writer, ",\"kind\":", frame_kind_name(frame->kind));
        if (frame->file)
                row_add_string(writer, ",\"file\":", frame_file_name(frame));
        opening->size = text->len - opening->start;
}

static void row_close(GString *text, unsigned level, const ProfileNode *node, const ProfileNode *base) {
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

static void
row_open_group(RowWriter *writer, const Profile *profile, const Selection *selection, size_t group) {
        const LabelSet *set = &profile->groups[group];
        g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, g_free, true);
        g_autoptr(json_object) labels = json_object_new_object();

        STRV_FOREACH (label, selection->by + 0)
                g_ptr_array_add(names, profile_group_name(profile, selection, group, *label));
        FOREACH_ARRAY (label, set->items, set->n_items)
                json_set_string(labels, label->name, label->value);

        g_autofree char *name = g_strjoinv(" ", (char **) names->pdata);
        row_add_string(writer, "{\"label\":", name);
        g_string_append_printf(writer->text, ",\"kind\":\"group\",\"labels\":%s", json_text(labels));
}

void profile_append_rows(const Profile *profile, const Selection *selection, GString *text) {
        _cleanup_(row_writer_done) RowWriter writer =
                row_writer_make(text, profile->frames, profile->n_frames);
        bool grouped = selection->by && *selection->by;
        Amount total = profile->extent.total;

        if (grouped || profile->n_nodes == 0) {
                row_open_frame(&writer, NODE_NONE);
                row_close(text, 0,
                          &(ProfileNode){ .total_samples = total.samples, .total_value = total.value },
                          NULL);
        }

        FOREACH_ARRAY (node, profile->nodes, profile->n_nodes) {
                if (grouped && node->level == 0)
                        row_open_group(&writer, profile, selection, node->group);
                else
                        row_open_frame(&writer, node->frame);
                row_close(text, node->level + grouped, node, NULL);
        }
}

void diff_append_rows(const Diff *diff, GString *text) {
        _cleanup_(row_writer_done) RowWriter writer = row_writer_make(text, diff->frames, diff->n_frames);

        if (diff->n_nodes == 0) {
                row_open_frame(&writer, NODE_NONE);
                row_close(text, 0, &(ProfileNode){}, &(ProfileNode){});
        }

        for (size_t i = 0; i < diff->n_nodes; i++) {
                row_open_frame(&writer, diff->nodes[i].frame);
                row_close(text, diff->nodes[i].level, &diff->nodes[i], &diff->base_nodes[i]);
        }
}
