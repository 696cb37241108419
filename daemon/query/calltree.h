/* Merges the selected stacks into one tree for each group, for profiles and diffs. */
#pragma once

#include "daemon/query/scan.h"

typedef struct Weight {
        uint64_t samples, value;
} Weight;

/* The samples of one group on one stack of the tree that is being scanned. */
typedef struct Leaf {
        uint32_t group, stack;
        Weight weight;
} Leaf;

/* In the trie, the root's children are the groups, and the locations below them are the query's frames. */
typedef struct CallTree {
        Query *query;
        Trie trie;
        VECTOR(Weight) self[2]; /* by node, for each side of a diff */

        Scan *scan;
        unsigned side;
        Graft graft;
        VECTOR(Leaf) leaves;
        Numbers leaf_of; /* by stack, plus one */
} CallTree;

/* max_nodes is as for query_profile(). */
void call_tree_init(CallTree *tree, Query *query, size_t max_nodes);
void call_tree_clear(CallTree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CallTree, call_tree_clear)

bool call_tree_add(CallTree *tree, Scan *scan, unsigned side);

/* Renumbers the groups, merging those that get one number. */
void call_tree_regroup(CallTree *tree, const uint32_t *numbers);

typedef struct FlatTree {
        Frame *frames;
        size_t n_frames;
        ProfileNode *nodes[2];
        size_t n_nodes;
} FlatTree;

/* Prunes it, and lays it out in the arena. */
bool call_tree_flatten(CallTree *tree, size_t max_nodes, unsigned n_sides, FlatTree *ret);
