/* Walking, merging and pruning trees of stacks, for roll-ups and queries alike. */
#pragma once

#include "daemon/store/model.h"

/* Gives each node of a tree a value that follows from its parent's, working out only those asked for. */
typedef struct NodeMap {
        const Node *nodes;
        Numbers values; /* plus one; 0 until known */
        Numbers known, path;
        bool filled;
} NodeMap;

/* Must not return NONE. */
typedef uint32_t (*NodeStep)(void *userdata, uint32_t parent_value, uint32_t node);

void node_map_start(NodeMap *map, const Tree *tree, uint32_t root_value);
void node_map_clear(NodeMap *map);

static inline uint32_t node_map_get(NodeMap *map, uint32_t node, NodeStep step, void *userdata) {
        uint32_t *values = map->values.items;

        for (; values[node] == 0; node = map->nodes[node].parent)
                vector_push(&map->path, node);

        uint32_t value = values[node] - 1;
        while (map->path.n > 0) {
                node = map->path.items[--map->path.n];
                value = step(userdata, value, node);
                values[node] = value + 1;
                vector_push(&map->known, node);
        }
        return value;
}

/* Works them all out at once. */
static inline void node_map_fill(NodeMap *map, size_t n_nodes, NodeStep step, void *userdata) {
        uint32_t *values = map->values.items;

        for (uint32_t node = 1; node < n_nodes; node++)
                values[node] = step(userdata, values[map->nodes[node].parent] - 1, node) + 1;
        map->filled = true;
}

/* A tree under construction. What Node.location means is up to its owner. Most nodes directly follow their
 * parent, and are found there, so only the others cost a look-up that misses the cache. */
typedef struct Trie {
        Node *items;
        size_t n, capacity;
        Numbers slots;
        size_t n_slotted;
} Trie;

/* Empties it but for the root. */
void trie_reset(Trie *trie);

void trie_grow(Trie *trie);

static inline uint32_t *trie_slot(const Trie *trie, Node node) {
        return table_slot(&trie->slots, trie->items, sizeof(Node), &node, sizeof(Node));
}

static inline bool trie_follows(const Trie *trie, Node node) {
        return node.parent + 1 < trie->n && memcmp(&trie->items[node.parent + 1], &node, sizeof(node)) == 0;
}

/* NONE if there is none. */
static inline uint32_t trie_find(const Trie *trie, uint32_t parent, uint32_t location) {
        Node node = { parent, location };

        return trie_follows(trie, node) ? parent + 1 : *trie_slot(trie, node) - 1;
}

static inline uint32_t trie_child(Trie *trie, uint32_t parent, uint32_t location) {
        Node node = { parent, location };

        if (parent + 1 == trie->n)
                vector_push(trie, node);
        if (trie_follows(trie, node))
                return parent + 1;

        if (G_UNLIKELY(trie->n_slotted * 2 >= trie->slots.n))
                trie_grow(trie);
        uint32_t *slot = trie_slot(trie, node);
        if (*slot == 0) {
                vector_push(trie, node);
                *slot = trie->n;
                trie->n_slotted++;
        }
        return *slot - 1;
}

/* Copies stacks of a tree into a trie. Once the trie has `room` nodes, it takes new ones only for stacks
 * with ever more samples, and counts the others as their callers'. */
typedef struct Graft {
        Trie *trie;
        size_t room;
        /* From a location of the tree to one of the trie, or NONE to leave the frame out. */
        uint32_t (*translate)(void *userdata, uint32_t location);
        void *userdata;

        bool folded;

        const Tree *tree;
        Weights weights;
        NodeMap map;
} Graft;

/* Starts on a tree. If that returns an array, the trie may run out of room: put each node's own samples in
 * it, and call graft_weigh(). */
uint64_t *graft_start(Graft *graft, const Tree *tree);
void graft_weigh(Graft *graft);
/* Says which node of the trie the stacks that follow go under. */
void graft_aim(Graft *graft, uint32_t root);
uint32_t graft_stack(Graft *graft, uint32_t stack);
void graft_clear(Graft *graft);

/* Turns the nodes' own weights into those of their subtrees. */
void tree_sum_weights(const Node *nodes, size_t n, uint64_t *weights);

/* Maps each node to itself if it is the root or among the heaviest `quota` others, else to the nearest of
 * those above it. No child may outweigh its parent. */
void tree_prune(const Node *nodes, size_t n, const uint64_t *weights, size_t quota, Numbers *ret);
