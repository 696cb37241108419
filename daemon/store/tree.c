#include "daemon/store/tree.h"

/* Marks a stack that ends early, so that nothing below it is looked up. */
#define CUT (1u << 31)

void node_map_start(NodeMap *map, const Tree *tree, uint32_t root_value) {
        VECTOR_FOREACH (node, &map->known)
                map->values.items[*node] = 0;
        map->known.n = 0;
        if (map->filled)
                map->values.n = 0;
        map->filled = false;
        map->nodes = tree->nodes;
        vector_extend(&map->values, tree->n_nodes)[0] = root_value + 1;
}

void node_map_clear(NodeMap *map) {
        vector_clear(&map->values);
        vector_clear(&map->known);
        vector_clear(&map->path);
}

void trie_reset(Trie *trie) {
        table_reset(trie);
        trie->n_slotted = 0;
        vector_push(trie, (Node){ NONE, NONE });
        trie_grow(trie);
}

void trie_grow(Trie *trie) {
        size_t n_slots = (size_t) 2 << g_bit_storage(MAX(trie->n_slotted, 31));

        vector_zero(&trie->slots, n_slots);
        for (uint32_t i = 1; i < trie->n; i++)
                if (trie->items[i].parent + 1 != i)
                        *trie_slot(trie, trie->items[i]) = i + 1;
}

uint64_t *graft_start(Graft *graft, const Tree *tree) {
        graft->tree = tree;
        graft->weights.n = 0;
        graft->folded |= tree->folded;
        return graft->trie->n + tree->n_nodes > graft->room ? vector_zero(&graft->weights, tree->n_nodes) :
                                                              NULL;
}

void graft_weigh(Graft *graft) {
        tree_sum_weights(graft->tree->nodes, graft->weights.n, graft->weights.items);
}

void graft_aim(Graft *graft, uint32_t root) {
        node_map_start(&graft->map, graft->tree, root);
}

/* The price of a new node doubles with each eighth of the room that the trie is over it. */
static bool graft_admits(const Graft *graft, uint32_t node) {
        if (graft->trie->n <= graft->room || graft->weights.n == 0)
                return true;

        size_t eighths = (graft->trie->n - graft->room) * 8 / graft->room;
        return graft->weights.items[node] >= UINT64_C(2) << MIN(eighths, 62);
}

static inline uint32_t graft_step(void *userdata, uint32_t parent, uint32_t node) {
        Graft *graft = userdata;

        if (parent & CUT)
                return parent;

        Node child = { parent, graft->translate(graft->userdata, graft->tree->nodes[node].location) };
        if (child.location == NONE)
                return parent;
        if (graft_admits(graft, node))
                return trie_child(graft->trie, parent, child.location);

        uint32_t found = trie_find(graft->trie, parent, child.location);
        graft->folded |= found == NONE;
        return found == NONE ? parent | CUT : found;
}

uint32_t graft_stack(Graft *graft, uint32_t stack) {
        return node_map_get(&graft->map, stack, graft_step, graft) & ~CUT;
}

void graft_clear(Graft *graft) {
        vector_clear(&graft->weights);
        node_map_clear(&graft->map);
}

void tree_sum_weights(const Node *nodes, size_t n, uint64_t *weights) {
        for (size_t i = n; i > 1; i--)
                weights[nodes[i - 1].parent] += weights[i - 1];
}

/* Finds the weight of the last node within the quota, a byte at a time from the top. */
static uint64_t find_threshold(const uint64_t *weights, size_t n, size_t quota, size_t *ret_ties) {
        uint64_t threshold = 0, all = 1;

        for (size_t i = 1; i < n; i++)
                all |= weights[i];

        for (int shift = (63 - __builtin_clzll(all)) / 8 * 8; shift >= 0; shift -= 8) {
                size_t counts[256] = {};
                uint64_t byte = 255;

                for (size_t i = 1; i < n; i++)
                        if ((weights[i] ^ threshold) >> shift < 256)
                                counts[(uint8_t) (weights[i] >> shift)]++;
                for (; byte > 0 && counts[byte] < quota; byte--)
                        quota -= counts[byte];
                threshold |= byte << shift;
        }
        *ret_ties = quota;
        return threshold;
}

void tree_prune(const Node *nodes, size_t n, const uint64_t *weights, size_t quota, Numbers *ret) {
        size_t ties;
        uint64_t threshold = find_threshold(weights, n, quota, &ties);
        uint32_t *kept = vector_zero(ret, n);

        /* Ties go to the earlier node, so never to a child without its parent. */
        for (size_t i = 1; i < n; i++) {
                bool wins_tie = weights[i] == threshold && ties > 0;

                ties -= wins_tie;
                kept[i] = weights[i] > threshold || wins_tie ? i : kept[nodes[i].parent];
        }
}
