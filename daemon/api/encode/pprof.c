/* A message's fields may come in any order, so each row is packed as it is made, and
 * no tree of messages is ever held. */
#include <string.h>

#include "daemon/api/encode/number.h"
#include "daemon/api/encode/pprof.h"
#include "daemon/api/encode/pprof.pb-c.h"
#include "daemon/store/varint.h"

typedef struct Writer {
        const Profile *profile;
        GString *output;
        GHashTable *strings;  /* text → index */
        GHashTable *mappings; /* file's and build id's indexes → id */
        uint32_t *locations;  /* by frame, with one more for no frame: its id, or 0 */
        uint32_t n_locations;
        GArray *stack;   /* of uint64_t */
        GString *labels; /* as the fields of a sample */
} Writer;

#define LENGTH_DELIMITED 2

/* The tables of a profile, as pprof.proto numbers them. */
typedef enum Table {
        TABLE_SAMPLES = 2,
        TABLE_MAPPINGS,
        TABLE_LOCATIONS,
        TABLE_FUNCTIONS,
        TABLE_STRINGS,
} Table;

static void writer_open_row(Writer *writer, Table table, size_t size) {
        uint8_t head[1 + VARINT_SIZE_MAX] = { table << 3 | LENGTH_DELIMITED };

        string_append(writer->output, (const char *) head, varint_put(head + 1, size) - head);
}

static void append_packed(GString *output, const ProtobufCMessage *message, size_t size) {
        size_t start = output->len;

        g_string_set_size(output, start + size);
        protobuf_c_message_pack(message, (uint8_t *) output->str + start);
}

/* more holds further fields of the row, packed already. */
static void writer_add(Writer *writer, Table table, const ProtobufCMessage *row, const GString *more) {
        size_t size = protobuf_c_message_get_packed_size(row);

        writer_open_row(writer, table, size + (more ? more->len : 0));
        append_packed(writer->output, row, size);
        if (more)
                string_append(writer->output, more->str, more->len);
}

void message_append(GString *output, const ProtobufCMessage *message) {
        append_packed(output, message, protobuf_c_message_get_packed_size(message));
}

char *event_to_sample_type(const char *event) {
        return g_strcanon(g_strdup(event), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

char *event_to_profile_name(const char *event) {
        return strcmp(event, "cpu") == 0 ? g_strdup("process_cpu") : event_to_sample_type(event);
}

/* text must outlive the writer. */
static int64_t writer_string(Writer *writer, const char *text) {
        void *index;

        text = text ?: "";
        if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
                index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
                g_hash_table_insert(writer->strings, (char *) text, index);
                writer_open_row(writer, TABLE_STRINGS, strlen(text));
                string_append(writer->output, text, strlen(text));
        }
        return GPOINTER_TO_UINT(index);
}

static uint64_t writer_mapping(Writer *writer, const Frame *frame) {
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;

        mapping.filename = writer_string(writer, frame->file);
        mapping.build_id = writer_string(writer, frame->build_id);

        int64_t key = mapping.filename << 32 | mapping.build_id;
        mapping.id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->mappings, &key));
        if (mapping.id > 0)
                return mapping.id;

        /* These keep readers from looking for the binary, with addresses that they do not have. */
        mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers =
                mapping.has_inline_frames = true;
        mapping.id = g_hash_table_size(writer->mappings) + 1;
        g_hash_table_insert(writer->mappings, g_memdup2(&key, sizeof(key)), GUINT_TO_POINTER(mapping.id));
        writer_add(writer, TABLE_MAPPINGS, &mapping.base, NULL);
        return mapping.id;
}

static uint64_t writer_location(Writer *writer, uint32_t index) {
        static const Frame no_frame = { .name = "[no stack]" };
        const Profile *profile = writer->profile;
        uint32_t *id = &writer->locations[MIN(index, profile->n_frames)];

        if (*id > 0)
                return *id;

        const Frame *frame = index == NODE_NONE ? &no_frame : &profile->frames[index];
        Pprof__Function function = PPROF__FUNCTION__INIT;
        Pprof__Location location = PPROF__LOCATION__INIT;
        Pprof__Line line = PPROF__LINE__INIT;

        function.id = location.id = line.function_id = *id = ++writer->n_locations;
        function.name = writer_string(writer, frame->name);
        function.filename = writer_string(writer, frame->source);
        line.line = frame->line;
        location.mapping_id = writer_mapping(writer, frame);
        location.n_line = 1;
        location.line = (Pprof__Line *[]){ &line };

        writer_add(writer, TABLE_FUNCTIONS, &function.base, NULL);
        writer_add(writer, TABLE_LOCATIONS, &location.base, NULL);
        return *id;
}

static void writer_set_labels(Writer *writer, const LabelSet *set) {
        g_string_truncate(writer->labels, 0);
        FOREACH_ARRAY (item, set->items, set->n_items) {
                Pprof__Sample sample = PPROF__SAMPLE__INIT;
                Pprof__Label label = PPROF__LABEL__INIT;

                label.key = writer_string(writer, item->name);
                label.str = writer_string(writer, item->value);
                sample.n_label = 1;
                sample.label = (Pprof__Label *[]){ &label };
                message_append(writer->labels, &sample.base);
        }
}

static void writer_add_sample(Writer *writer, const ProfileNode *leaf) {
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        const ProfileNode *node = leaf;

        sample.n_location_id = MAX(leaf->level, 1);
        sample.location_id = (uint64_t *) g_array_set_size(writer->stack, sample.n_location_id)->data;
        for (size_t i = 0; i < sample.n_location_id; i++) {
                sample.location_id[i] = writer_location(writer, node->frame);
                if (node->parent != NODE_NONE)
                        node = &writer->profile->nodes[node->parent];
        }

        sample.n_value = 2;
        sample.value = (int64_t[]){ leaf->self_samples, leaf->self_value };
        writer_add(writer, TABLE_SAMPLES, &sample.base, writer->labels);
}

static void writer_add_header(Writer *writer, const char *sample_type, nsec_t time) {
        const Extent *extent = &writer->profile->extent;
        Pprof__ValueType samples = PPROF__VALUE_TYPE__INIT, values = PPROF__VALUE_TYPE__INIT;
        Pprof__Profile header = PPROF__PROFILE__INIT;

        writer_string(writer, "");
        samples.type = writer_string(writer, "samples");
        samples.unit = writer_string(writer, "count");
        values.type = writer_string(writer, sample_type);
        values.unit = writer_string(writer, extent->unit);

        header.n_sample_type = 2;
        header.sample_type = (Pprof__ValueType *[]){ &samples, &values };
        header.period_type = &values;
        header.period = extent->total.value / MAX(extent->total.samples, 1);
        header.time_nanos = time;
        header.duration_nanos = extent->until - extent->from;
        header.n_comment = !!extent->notice;
        header.comment = (int64_t[]){ writer_string(writer, extent->notice) };
        message_append(writer->output, &header.base);
}

/* Readers take the first mapping for the program. The busiest group comes first. */
static void writer_add_program(Writer *writer, size_t first) {
        const Profile *profile = writer->profile;

        FOREACH_ARRAY (node, profile->nodes + first, profile->n_nodes - first) {
                const Frame *frame = node->frame != NODE_NONE ? &profile->frames[node->frame] : NULL;

                if (node->group != profile->nodes[first].group)
                        return;
                if (frame && frame->kind == FRAME_NATIVE && frame->file && frame->file[0] == '/' &&
                    !strstr(basename(frame->file), ".so")) {
                        writer_mapping(writer, frame);
                        return;
                }
        }
}

static GBytes *pprof_write(const Profile *profile, PprofPart *part, bool whole) {
        g_autofree char *sample_type = event_to_sample_type(profile->extent.event);
        g_autoptr(GHashTable) strings = g_hash_table_new(g_str_hash, g_str_equal);
        g_autoptr(GHashTable) mappings = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        g_autofree uint32_t *locations = g_new0(uint32_t, profile->n_frames + 1);
        g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint64_t));
        g_autoptr(GString) labels = g_string_new(NULL);
        Writer writer = { profile, g_string_new(NULL), strings, mappings, locations, 0, stack, labels };
        size_t first = part->next_node, n_samples = 0;

        writer_add_header(&writer, sample_type, part->time);
        writer_add_program(&writer, first);

        for (; part->next_node < profile->n_nodes; part->next_node++) {
                const ProfileNode *node = &profile->nodes[part->next_node];

                if (whole && node->level == 0)
                        writer_set_labels(&writer, &profile->groups[node->group]);
                if (!whole && node->group != profile->nodes[first].group)
                        break;
                if (node->self_samples == 0)
                        continue;

                size_t size_before = writer.output->len;
                writer_add_sample(&writer, node);
                if (!whole && n_samples++ > 0 &&
                    (n_samples > part->samples_max || writer.output->len > part->size_max)) {
                        g_string_truncate(writer.output, size_before);
                        break;
                }
        }
        return g_string_free_to_bytes(writer.output);
}

GBytes *profile_to_pprof(const Profile *profile) {
        return pprof_write(profile, &(PprofPart){ .time = profile->extent.from }, true);
}

GBytes *profile_to_pprof_part(const Profile *profile, PprofPart *part) {
        return pprof_write(profile, part, false);
}
