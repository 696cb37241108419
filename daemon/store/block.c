#include "daemon/store/block.h"

static const Layout task_layout = {
        sizeof(Task),
        { FIELD_PLAIN(Task, missing), FIELD_DELTA(Task, program), FIELD_DELTA(Task, thread),
          FIELD_DELTA(Task, namespaces), FIELD_DELTA(Task, pid), FIELD_DELTA(Task, nspid),
          FIELD_DELTA(Task, started) },
};

static const Layout row_layout = {
        sizeof(Row),
        { FIELD_PLAIN(Row, stack), FIELD_PLAIN(Row, time), FIELD_PLAIN(Row, task), FIELD_PLAIN(Row, cpu),
          FIELD_PLAIN(Row, samples), FIELD_PLAIN(Row, kernel_samples), FIELD_PLAIN(Row, value) },
};

static const Layout cell_layout = {
        sizeof(Cell),
        { FIELD_PLAIN(Cell, time), FIELD_PLAIN(Cell, figures[0]), FIELD_PLAIN(Cell, figures[1]),
          FIELD_DELTA(Cell, figures[2]), FIELD_PLAIN(Cell, figures[3]) },
};

static const Layout entry_layout = {
        sizeof(Entry),
        { FIELD_DELTA(Entry, cgroup), FIELD_DELTA(Entry, family), FIELD_DELTA(Entry, block),
          FIELD_PLAIN(Entry, n_rows), FIELD_DELTA(Entry, tree), FIELD_DELTA(Entry, n_nodes) },
};

void sample_block_clear(SampleBlock *block) {
        vector_clear(&block->tasks);
        vector_clear(&block->rows);
}

/* The value of a sample if all have the same, as those of a clock do. Otherwise 0. */
static uint64_t common_period(const Rows *rows) {
        uint64_t period = rows->items[0].value / rows->items[0].samples;

        VECTOR_FOREACH (row, rows)
                if (row->value != row->samples * period)
                        return 0;
        return period;
}

Span sample_block_encode(Encoder *encoder, SampleBlock *block) {
        uint64_t period = common_period(&block->rows);
        Second base = SECOND_MAX;

        VECTOR_FOREACH (row, &block->rows)
                base = MIN(base, row->time);

        Row previous = { .time = base };
        VECTOR_FOREACH (row, &block->rows) {
                Row whole = *row;

                row->stack -= previous.stack;
                row->time -= row->stack == 0 ? previous.time : base;
                row->value -= row->samples * period;
                previous = whole;
        }

        encoder_begin(encoder);
        encoder_number(encoder, base);
        encoder_number(encoder, period);
        encoder_vector(encoder, &task_layout, &block->tasks);
        encoder_vector(encoder, &row_layout, &block->rows);
        return encoder_finish(encoder);
}

int sample_block_decode(Decoder *decoder, Span bytes, uint32_t n_nodes, SampleBlock *block) {
        decoder_begin(decoder, bytes);
        Second base = decoder_number(decoder, SECOND_MAX), time = base;
        uint64_t period = decoder_number(decoder, UINT64_MAX);
        decoder_vector(decoder, &task_layout, &block->tasks);
        decoder_vector(decoder, &row_layout, &block->rows);

        size_t n_tasks = block->tasks.n;
        uint32_t stack = 0;
        bool valid = true;
        VECTOR_FOREACH (row, &block->rows) {
                row->time = time = row->time + (row->stack == 0 ? time : base);
                row->stack = stack += row->stack;
                row->value += row->samples * period;
                valid &= (stack < n_nodes) & (row->task < n_tasks) & (row->samples > 0);
        }
        return decoder_finish(decoder, valid);
}

static size_t run_length(const Cell *cells, size_t n) {
        size_t length = 1;

        while (length < n && memcmp(cells, cells + length, offsetof(Cell, time)) == 0)
                length++;
        return length;
}

Span cell_block_encode(Encoder *encoder, Cell *cells, size_t n) {
        encoder_begin(encoder);
        for (size_t length; n > 0; cells += length, n -= length) {
                Second time = cells->time;

                length = run_length(cells, n);
                encoder_number(encoder, length);
                encoder_number(encoder, cells->event);
                encoder_number(encoder, cells->cpu);
                encoder_number(encoder, cells->flags);
                encoder_number(encoder, time);

                FOREACH_ARRAY (cell, cells, length) {
                        cell->time -= time;
                        time += cell->time;

                        /* Both are 0 unless the counter was multiplexed. */
                        if (cell->kind == CELL_COUNTER) {
                                cell->value -= cell->raw;
                                cell->running = cell->enabled - cell->running;
                        }
                }
                encoder_records(encoder, &cell_layout, cells, length);
        }
        return encoder_finish(encoder);
}

int cell_block_decode(Decoder *decoder, Span bytes, CellKind kind, Cells *cells) {
        cells->n = 0;
        decoder_begin(decoder, bytes);
        while (decoder->in.rest.size > 0 && !decoder->in.failed) {
                size_t start = cells->n, length = decoder_number(decoder, CODEC_RECORDS_MAX - start);
                Cell key = { .kind = kind };

                key.event = decoder_number(decoder, UINT32_MAX);
                key.cpu = decoder_number(decoder, UINT32_MAX);
                key.flags = decoder_number(decoder, UINT32_MAX);
                key.time = decoder_number(decoder, SECOND_MAX);
                if (length == 0)
                        return -EBADMSG;

                Cell *run = vector_resize(cells, start + length) + start;
                decoder_records(decoder, &cell_layout, run, length);
                FOREACH_ARRAY (cell, run, length) {
                        key.time += cell->time;
                        memcpy(cell, &key, CELL_KEY_SIZE);
                        if (kind == CELL_COUNTER) {
                                cell->value += cell->raw;
                                cell->running = cell->enabled - cell->running;
                        }
                }
        }
        return decoder_finish(decoder, true);
}

Span directory_encode(Encoder *encoder, const Directory *directory) {
        encoder_begin(encoder);
        encoder_vector(encoder, &entry_layout, directory);
        return encoder_finish(encoder);
}

int directory_decode(Decoder *decoder, Span bytes, Directory *directory) {
        bool valid = true;

        decoder_begin(decoder, bytes);
        decoder_vector(decoder, &entry_layout, directory);
        VECTOR_FOREACH (entry, directory)
                valid &= entry->n_nodes > 0 && entry->n_nodes <= CODEC_RECORDS_MAX + 1 &&
                         (entry->tree != 0 || entry->n_nodes == 1);
        return decoder_finish(decoder, valid);
}
