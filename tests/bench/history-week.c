/* One hour is fed sample by sample, and sealed and rolled up by the store itself. Its parts are then written
 * again for each earlier hour of the week, block by block with the times moved. No hour refers to another's
 * blocks, so a copy takes the space and the reading time of the real thing; only names are shared, as on a
 * host whose programs stay the same. Last, the store's own size limit cuts the week down. */
#include <inttypes.h>

#include "daemon/store/part.h"
#include "tests/bench/history-week.h"

#define HOURS (7 * 24)

typedef struct Copier {
        Database database;
        PartReader reader;
        Encoder encoder;
        uint32_t next_part;
} Copier;

static void copier_clear(Copier *copier) {
        part_reader_clear(&copier->reader);
        encoder_clear(&copier->encoder);
        database_close(&copier->database);
}

static int copy_unchanged(Copier *copier, const Part *from, Part *to, uint32_t number) {
        sqlite3_stmt *row = NULL;

        int r = database_run(&copier->database, "SELECT data FROM blocks WHERE id = ? << 32 | ?",
                             NUMBERS(from->id, number), NULL, &row);
        if (r <= 0)
                return r ?: -ENOENT;

        Span stored = database_blob(row, 0);
        g_autofree void *copy = g_memdup2(stored.data, stored.size);
        return part_add_block(&copier->database, to, number, (Span){ copy, stored.size });
}

static int copy_moved(Copier *copier, const Part *from, Part *to, const Entry *entry) {
        PartReader *reader = &copier->reader;
        Second back = from->since - to->since;
        Span bytes;
        int r;

        if (from->layer < LAYER_DETAIL) {
                if ((r = part_read_cells(reader, from, entry)) < 0)
                        return r;
                VECTOR_FOREACH (cell, &reader->cells)
                        cell->time -= back;
                bytes = cell_block_encode(&copier->encoder, reader->cells.items, reader->cells.n);
        } else {
                if ((r = part_read_samples(reader, from, entry)) < 0)
                        return r;
                VECTOR_FOREACH (row, &reader->samples.rows)
                        row->time -= back;
                bytes = sample_block_encode(&copier->encoder, &reader->samples);
        }
        return part_add_block(&copier->database, to, entry->block, bytes);
}

static int copy_part(Copier *copier, const Part *from, uint32_t batch, Second back) {
        Part to = { copier->next_part++, batch,
                    from->layer,         from->event,
                    from->since - back,  from->until - back,
                    from->resolution,    from->fold };
        g_auto(Directory) entries = {};
        uint32_t tree = 0;

        int r = part_read_directory(&copier->reader, from, &entries);
        VECTOR_FOREACH (entry, &entries) {
                if (r >= 0 && entry->tree != tree)
                        r = copy_unchanged(copier, from, &to, tree = entry->tree);
                if (r >= 0)
                        r = copy_moved(copier, from, &to, entry);
        }
        if (r >= 0)
                r = copy_unchanged(copier, from, &to, DIRECTORY_BLOCK);
        return r < 0 ? r : part_add(&copier->database, &to);
}

static void print_sizes(const Parts *parts, int64_t used, double n_samples, uint64_t *ret_detail) {
        static const char *const names[LAYER_COUNT] = { "coverage", "counters", "usage", "detail",
                                                        "totals",   "labels",   "stacks" };
        uint64_t bytes[LAYER_COUNT] = {};

        VECTOR_FOREACH (part, parts)
                bytes[part->layer] += part->bytes;
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
                printf("hour_%s_bytes %" PRIu64 "\n", names[layer], bytes[layer]);
        printf("bytes_a_sample %.2f\n", (double) used / n_samples);
        *ret_detail = bytes[LAYER_DETAIL];
}

static int copy_hours(Copier *copier, const Config *config, Second hour, double n_samples) {
        g_auto(Parts) parts = {};
        uint64_t detail;
        int64_t used;
        int r;

        if ((r = parts_list(&copier->database, hour, hour + SECONDS_PER_HOUR, &parts)) < 0 ||
            (r = database_used_bytes(&copier->database, &used)) < 0 ||
            (r = parts_prepare(&copier->database, &copier->next_part)) < 0)
                return r;
        print_sizes(&parts, used, n_samples, &detail);

        /* Detail that could never fit is not written, only to be dropped. */
        uint64_t rest = 0;
        VECTOR_FOREACH (part, &parts)
                rest += part->layer == LAYER_DETAIL ? 0 : part->bytes * HOURS;
        uint64_t detailed_hours =
                MAX(config->max_size - MIN(rest, config->max_size), config->max_size / 4) / detail + 1;

        for (unsigned back = HOURS - 1; back > 0 && r >= 0; back--) {
                uint32_t batch = copier->next_part;

                r = database_begin(&copier->database);
                VECTOR_FOREACH (part, &parts)
                        if (r >= 0 && (part->layer != LAYER_DETAIL || back <= detailed_hours))
                                r = copy_part(copier, part, batch, back * SECONDS_PER_HOUR);
                if (r >= 0)
                        r = database_commit(&copier->database);
        }
        return r;
}

/* Lets the store's clock reach that time, so that it does all that is then due. */
static void skip_to(Store *store, nsec_t time) {
        store_add_coverage(store, EVENT_CPU, time, time + 1);
        store_settle(store);
}

int week_generate(const Config *config, HostModel model, nsec_t end, Error *error) {
        g_autoptr(Generator) generator = generator_new(model);
        g_autofree char *path = g_build_filename(config->state_dir, DATABASE_FILE, NULL);
        g_autoptr(Store) store = NULL;
        Copier copier = { .reader.database = &copier.database };
        int r;

        if ((r = store_open_sized(config, model.n_cpus, &store, error)) < 0)
                return r;
        generator_feed(generator, store, end - NSEC_PER_HOUR, end);
        /* Twice, since the writer may still be catching up, by an earlier clock. */
        skip_to(store, end + 10 * NSEC_PER_MINUTE);
        skip_to(store, end + 15 * NSEC_PER_MINUTE);
        g_clear_pointer(&store, store_free);

        if ((r = database_open_writer(&copier.database, path)) >= 0 &&
            (r = database_run(&copier.database, "PRAGMA synchronous = OFF", NULL, NULL, NULL)) >= 0)
                r = copy_hours(&copier, config, second_of(end - NSEC_PER_HOUR),
                               model.busy_cpus * model.frequency * SECONDS_PER_HOUR);
        if (r < 0)
                error_format(error, r, "cannot copy the hour: %s", copier.database.error.message);
        copier_clear(&copier);
        if (r < 0 || (r = store_open_sized(config, model.n_cpus, &store, error)) < 0)
                return r;

        /* Half an hour that has not been rolled up yet, as a running host has on average. */
        generator_feed(generator, store, end, end + 30 * NSEC_PER_MINUTE);
        store_settle(store);
        return 0;
}
