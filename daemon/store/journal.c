#include "daemon/store/journal.h"

static const Layout name_layout = { sizeof(uint32_t), { { 0, sizeof(uint32_t), true } } };

static const Layout location_layout = {
        sizeof(Location),
        { FIELD_DELTA(Location, function), FIELD_PLAIN(Location, module), FIELD_PLAIN(Location, line) },
};

static const Layout node_layout = { sizeof(Node),
                                    { FIELD_DELTA(Node, parent), FIELD_PLAIN(Node, location) } };

static const Layout task_layout = {
        sizeof(Task),
        { FIELD_PLAIN(Task, event), FIELD_PLAIN(Task, cgroup), FIELD_PLAIN(Task, program),
          FIELD_PLAIN(Task, thread), FIELD_PLAIN(Task, namespaces), FIELD_DELTA(Task, pid),
          FIELD_DELTA(Task, nspid), FIELD_DELTA(Task, started) },
};

static const Layout tick_layout = {
        sizeof(Tick),
        { FIELD_DELTA(Tick, time), FIELD_PLAIN(Tick, task), FIELD_PLAIN(Tick, stack), FIELD_PLAIN(Tick, cpu),
          FIELD_PLAIN(Tick, in_kernel), FIELD_PLAIN(Tick, value) },
};

static const Layout cell_layout = {
        sizeof(Cell),
        { FIELD_PLAIN(Cell, kind), FIELD_PLAIN(Cell, event), FIELD_PLAIN(Cell, cgroup),
          FIELD_PLAIN(Cell, cpu), FIELD_PLAIN(Cell, flags), FIELD_DELTA(Cell, time),
          FIELD_PLAIN(Cell, figures[0]), FIELD_PLAIN(Cell, figures[1]), FIELD_PLAIN(Cell, figures[2]),
          FIELD_PLAIN(Cell, figures[3]) },
};

static void
encode_range(Encoder *encoder, const Layout *layout, const void *array, uint32_t from, uint32_t to) {
        encoder_number(encoder, from);
        encoder_number(encoder, to - from);
        encoder_records(encoder, layout, (const char *) array + from * layout->stride, to - from);
}

Span journal_encode(Encoder *encoder, const HeadView *view, const HeadSize *from) {
        const Head *head = view->head;
        const HeadSize *to = &view->size;
        uint32_t text_start = head->name_ends[from->names - 1];

        encoder_begin(encoder);
        encoder_number(encoder, head->capacity);
        encode_range(encoder, &name_layout, head->name_ends, from->names, to->names);
        encoder_chunk(encoder,
                      (Span){ head->text + text_start, head->name_ends[to->names - 1] - text_start });
        encode_range(encoder, &location_layout, head->locations, from->locations, to->locations);
        encode_range(encoder, &node_layout, head->nodes, from->nodes, to->nodes);
        encode_range(encoder, &task_layout, head->tasks, from->tasks, to->tasks);
        encode_range(encoder, &tick_layout, head->ticks, from->ticks, to->ticks);
        encode_range(encoder, &cell_layout, head->cells, from->cells, to->cells);
        return encoder_finish(encoder);
}

static void
decode_range(Decoder *decoder, const Layout *layout, size_t capacity, void *array, uint32_t *size) {
        decoder->in.failed |= cursor_varint(&decoder->in) != *size;

        size_t n = decoder_number(decoder, capacity / layout->stride - *size);
        decoder_records(decoder, layout, (char *) array + *size * layout->stride, n);
        *size += n;
}

static bool decode_text(Decoder *decoder, Head *head, const HeadSize *from, const HeadSize *to) {
        uint32_t start = head->name_ends[from->names - 1], end = head->name_ends[to->names - 1];
        Span text = decoder_chunk(decoder);

        for (uint32_t i = from->names; i < to->names; i++)
                if (head->name_ends[i] <= head->name_ends[i - 1])
                        return false;
        if (end > head->capacity || end - start != text.size)
                return false;

        if (text.size > 0)
                memcpy(head->text + start, text.data, text.size);
        return true;
}

static bool is_name(const HeadSize *size, NameId id) {
        return id > 0 && id < size->names;
}

/* Checks that all that is new refers to things that are there, and notes its times. */
static bool check_references(const Head *head, const HeadSize *from, HeadSize *to) {
        bool valid = true;

        FOREACH_ARRAY (location, head->locations + from->locations, to->locations - from->locations)
                valid &= is_name(to, location->function) && is_name(to, location->module);
        for (uint32_t i = from->nodes; i < to->nodes; i++)
                valid &= head->nodes[i].parent < i && head->nodes[i].location < to->locations;
        FOREACH_ARRAY (task, head->tasks + from->tasks, to->tasks - from->tasks)
                valid &= is_name(to, task->event) && is_name(to, task->cgroup) &&
                         is_name(to, task->program) && is_name(to, task->thread) &&
                         is_name(to, task->namespaces);
        FOREACH_ARRAY (tick, head->ticks + from->ticks, to->ticks - from->ticks) {
                valid &= tick->task < to->tasks && tick->stack < to->nodes && tick->time <= SECOND_MAX;
                head_size_cover_tick(to, tick->time);
        }
        FOREACH_ARRAY (cell, head->cells + from->cells, to->cells - from->cells) {
                valid &= cell->kind < CELL_KIND_COUNT && cell->event < to->names &&
                         cell->cgroup < to->names && cell->time <= SECOND_MAX;
                head_size_cover(to, cell->time);
        }
        return valid;
}

int journal_decode(Decoder *decoder, Span record, int64_t id, HeadView *view) {
        decoder_begin(decoder, record);

        size_t capacity = decoder_number(decoder, JOURNAL_CAPACITY_MAX);
        if (!view->head)
                *view = (HeadView){ head_new(id, capacity), HEAD_SIZE_EMPTY };

        Head *head = view->head;
        HeadSize size = view->size;
        decode_range(decoder, &name_layout, head->capacity, head->name_ends, &size.names);
        bool valid = decode_text(decoder, head, &view->size, &size);
        decode_range(decoder, &location_layout, head->capacity, head->locations, &size.locations);
        decode_range(decoder, &node_layout, head->capacity, head->nodes, &size.nodes);
        decode_range(decoder, &task_layout, head->capacity, head->tasks, &size.tasks);
        decode_range(decoder, &tick_layout, head->capacity, head->ticks, &size.ticks);
        decode_range(decoder, &cell_layout, head->capacity, head->cells, &size.cells);

        int r = decoder_finish(decoder, valid && check_references(head, &view->size, &size));
        if (r < 0)
                return r;

        for (uint32_t i = view->size.locations; i < size.locations; i++)
                head_key_location(head, i);
        view->size = size;
        return 0;
}

HeadView journal_pack(const HeadView *view) {
        g_auto(Encoder) encoder = {};
        Span record = journal_encode(&encoder, view, &HEAD_SIZE_EMPTY);

        return (HeadView){ head_new_packed(view->head->id, g_bytes_new(record.data, record.size)),
                           view->size };
}

HeadView journal_unpack(const HeadView *view) {
        if (!view->head->packed)
                return (HeadView){ head_ref(view->head), view->size };

        g_auto(Decoder) decoder = {};
        HeadView unpacked = {};
        Span record = {};

        record.data = g_bytes_get_data(view->head->packed, &record.size);
        if (!checksum_strip(&record) || journal_decode(&decoder, record, view->head->id, &unpacked) < 0)
                g_error("Samples held in memory have been overwritten");
        return unpacked;
}
