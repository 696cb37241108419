/* History is a set of parts. A part is one layer of the data from within one hour, and has a block for each
 * cgroup, trees that those share, and a directory. Parts are added and removed, but never changed. */
#pragma once

#include "daemon/store/block.h"
#include "daemon/store/database.h"

typedef enum Layer {
        LAYER_COVERAGE = CELL_COVERAGE,
        LAYER_COUNTERS = CELL_COUNTER,
        LAYER_USAGE = CELL_USAGE,

        /* Within a batch, each of these has all of an event's samples, seen its own way. */
        LAYER_DETAIL, /* every label and stack */
        LAYER_TOTALS, /* by cgroup */
        LAYER_LABELS, /* by thread and hour */
        LAYER_STACKS, /* by program, function and hour */
        LAYER_COUNT,
} Layer;

typedef struct Part {
        uint32_t id;
        uint32_t batch; /* Shared by the parts that were rolled up together. 0 for one that has not been. */
        Layer layer;
        NameId event; /* 0 for cells */
        Second since, until;
        uint32_t resolution; /* seconds */
        uint32_t fold;       /* how many times the size limit has thinned it */
        uint64_t bytes;
} Part;

typedef VECTOR(Part) Parts;
DEFINE_VECTOR_CLEANUP(Parts)

/* Those with data in [since, until), oldest first. */
int parts_list(Database *database, Second since, Second until, Parts *ret);

/* The other blocks count from 1. */
#define DIRECTORY_BLOCK 0

int part_add_block(Database *database, Part *part, uint32_t number, Span bytes);
/* Makes a part whose blocks have been added visible. */
int part_add(Database *database, const Part *part);
int part_remove(Database *database, const Part *part);

/* An id past those in use. Removes the blocks that unfinished work has left there. */
int parts_prepare(Database *database, uint32_t *ret_next_id);

/* Reads blocks into buffers that each next read reuses. */
typedef struct PartReader {
        Database *database;
        Decoder decoder;
        SampleBlock samples;
        Cells cells;
        TreeBlock tree;
} PartReader;

void part_reader_clear(PartReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PartReader, part_reader_clear)

int part_read_directory(PartReader *reader, const Part *part, Directory *ret);
int part_read_tree(PartReader *reader, const Part *part, const Entry *entry);
int part_read_samples(PartReader *reader, const Part *part, const Entry *entry);
int part_read_cells(PartReader *reader, const Part *part, const Entry *entry);
