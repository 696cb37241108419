/* The pieces that history is stored in. docs/format.md has their layout.
 *
 * The decoders are pure functions of their bytes, which come without the checksum. They return -EBADMSG for
 * anything that an encoder cannot have written, and reuse the vectors that they fill. */
#pragma once

#include "daemon/store/codec.h"
#include "daemon/store/model.h"

/* ---- the samples of one cgroup */

typedef struct SampleBlock {
        Tasks tasks; /* whose event and cgroup are not stored */
        Rows rows;   /* by stack, then by time */
} SampleBlock;

void sample_block_clear(SampleBlock *block);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SampleBlock, sample_block_clear)

/* Spoils the rows. */
Span sample_block_encode(Encoder *encoder, SampleBlock *block);
/* Stacks must be below n_nodes. */
int sample_block_decode(Decoder *decoder, Span bytes, uint32_t n_nodes, SampleBlock *block);

/* ---- the cells of one cgroup and kind, neither of which is stored */

/* Each run of cells that differ only in time and figures must be in time order. Spoils the cells. */
Span cell_block_encode(Encoder *encoder, Cell *cells, size_t n);
int cell_block_decode(Decoder *decoder, Span bytes, CellKind kind, Cells *cells);

/* ---- the stacks that some sample blocks share */

typedef struct TreeBlock {
        Tree tree; /* points into the rest */
        Locations locations;
        Nodes nodes;
} TreeBlock;

void tree_block_clear(TreeBlock *block);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TreeBlock, tree_block_clear)

/* Nodes are stored in an order of their own: ret_numbers gets each one's new number. */
Span tree_block_encode(Encoder *encoder, const Tree *tree, Numbers *ret_numbers);
int tree_block_decode(Decoder *decoder, Span bytes, TreeBlock *block);

/* ---- the list of a part's blocks */

typedef struct Entry {
        NameId cgroup;
        uint32_t family; /* Cgroups that likely run the same code, and so may share a tree. */
        uint32_t block;
        uint32_t n_rows;  /* or cells */
        uint32_t tree;    /* a block too; 0 for none */
        uint32_t n_nodes; /* in that tree */
} Entry;

/* Set in the family of a cgroup that has no service_name, so that its samples take theirs from comm. */
#define FAMILY_NAMELESS 1u

typedef VECTOR(Entry) Directory;
DEFINE_VECTOR_CLEANUP(Directory)

Span directory_encode(Encoder *encoder, const Directory *directory);
int directory_decode(Decoder *decoder, Span bytes, Directory *directory);
