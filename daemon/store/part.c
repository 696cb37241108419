#include "daemon/store/part.h"

static int64_t block_id(uint32_t part, uint32_t number) {
        return (int64_t) ((uint64_t) part << 32 | number);
}

int parts_list(Database *database, Second since, Second until, Parts *ret) {
        sqlite3_stmt *row = NULL;
        int r;

        ret->n = 0;
        for (r = database_run(
                     database,
                     "SELECT id, batch, layer, event, since, until, resolution, fold, bytes FROM parts"
                     " WHERE until > ?1 AND until <= ?2 + 3600 AND since < ?2 ORDER BY until, id",
                     NUMBERS(since, until), NULL, &row);
             r > 0; r = database_next(database, row)) {
                int64_t c[9];

                for (size_t i = 0; i < G_N_ELEMENTS(c); i++)
                        c[i] = sqlite3_column_int64(row, i);

                Part part = { c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8] };
                if (part.layer >= LAYER_COUNT || part.resolution == 0 ||
                    SECONDS_PER_HOUR % part.resolution != 0 || part.since >= part.until ||
                    part.since / SECONDS_PER_HOUR != (part.until - 1) / SECONDS_PER_HOUR)
                        return database_damaged(database, "the list of parts");
                vector_push(ret, part);
        }
        return r;
}

int part_add_block(Database *database, Part *part, uint32_t number, Span bytes) {
        part->bytes += bytes.size;
        return database_run(database, "INSERT INTO blocks VALUES (?, ?)",
                            NUMBERS(block_id(part->id, number)), &bytes, NULL);
}

int part_add(Database *database, const Part *part) {
        return database_run(database, "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                            NUMBERS(part->id, part->batch, part->layer, part->event, part->since,
                                    part->until, part->resolution, part->fold, part->bytes),
                            NULL, NULL);
}

static int remove_blocks(Database *database, uint32_t first_part, uint32_t last_part) {
        return database_run(database, "DELETE FROM blocks WHERE id BETWEEN ? AND ?",
                            NUMBERS(block_id(first_part, 0), block_id(last_part, UINT32_MAX)), NULL, NULL);
}

int part_remove(Database *database, const Part *part) {
        int r = database_run(database, "DELETE FROM parts WHERE id = ?", NUMBERS(part->id), NULL, NULL);

        return r < 0 ? r : remove_blocks(database, part->id, part->id);
}

int parts_prepare(Database *database, uint32_t *ret_next_id) {
        int64_t last;

        int r = database_number(database, "SELECT max(id) FROM parts", NULL, &last);
        if (r < 0)
                return r;

        *ret_next_id = last + 1;
        return remove_blocks(database, last + 1, INT32_MAX);
}

void part_reader_clear(PartReader *reader) {
        decoder_clear(&reader->decoder);
        sample_block_clear(&reader->samples);
        vector_clear(&reader->cells);
        tree_block_clear(&reader->tree);
}

static int read_block(PartReader *reader, const Part *part, uint32_t number, Span *ret) {
        sqlite3_stmt *row = NULL;

        int r = database_run(reader->database, "SELECT data FROM blocks WHERE id = ?",
                             NUMBERS(block_id(part->id, number)), NULL, &row);
        if (r < 0)
                return r;

        *ret = r > 0 ? database_blob(row, 0) : (Span){};
        return checksum_strip(ret) ? 0 : database_damaged(reader->database, "a block");
}

int part_read_directory(PartReader *reader, const Part *part, Directory *ret) {
        Span bytes;

        int r = read_block(reader, part, DIRECTORY_BLOCK, &bytes);
        if (r >= 0 && directory_decode(&reader->decoder, bytes, ret) < 0)
                return database_damaged(reader->database, "a directory");
        return r;
}

int part_read_tree(PartReader *reader, const Part *part, const Entry *entry) {
        static const Node root;
        Span bytes;

        if (entry->tree == 0) {
                reader->tree.tree = (Tree){ .nodes = &root, .n_nodes = 1 };
                return 0;
        }

        int r = read_block(reader, part, entry->tree, &bytes);
        if (r >= 0 && (tree_block_decode(&reader->decoder, bytes, &reader->tree) < 0 ||
                       reader->tree.tree.n_nodes != entry->n_nodes))
                return database_damaged(reader->database, "a tree of stacks");
        return r;
}

int part_read_samples(PartReader *reader, const Part *part, const Entry *entry) {
        Span bytes;

        int r = read_block(reader, part, entry->block, &bytes);
        if (r < 0)
                return r;
        if (sample_block_decode(&reader->decoder, bytes, entry->n_nodes, &reader->samples) < 0)
                return database_damaged(reader->database, "a block of samples");

        VECTOR_FOREACH (task, &reader->samples.tasks) {
                task->event = part->event;
                task->cgroup = entry->cgroup;
        }
        return 0;
}

int part_read_cells(PartReader *reader, const Part *part, const Entry *entry) {
        Span bytes;

        int r = read_block(reader, part, entry->block, &bytes);
        if (r < 0)
                return r;
        if (cell_block_decode(&reader->decoder, bytes, (CellKind) part->layer, &reader->cells) < 0)
                return database_damaged(reader->database, "a block of figures");

        VECTOR_FOREACH (cell, &reader->cells)
                cell->cgroup = entry->cgroup;
        return 0;
}
