#include "daemon/query/calltree.h"

/* Nodes that are merged before rare stacks start to be folded. More are merged than will be shown, since a
 * stack that is rare in each hour may add up. */
#define ROOM_MIN 250000
#define ROOM_MAX 750000
#define ROOM_PER_SHOWN_NODE 4

static uint32_t translate_location(void *userdata, uint32_t location) {
        return scan_frame(((CallTree *) userdata)->scan, location);
}

void call_tree_init(CallTree *tree, Query *query, size_t max_nodes) {
        size_t room = max_nodes > 0 ? MIN(max_nodes, ROOM_MAX) * ROOM_PER_SHOWN_NODE : ROOM_MAX;

        *tree = (CallTree){
                .query = query,
                .graft = { &tree->trie, CLAMP(room, ROOM_MIN, ROOM_MAX), translate_location, tree },
        };
        trie_reset(&tree->trie);
}

static void clear_scratch(CallTree *tree) {
        graft_clear(&tree->graft);
        vector_clear(&tree->leaves);
        vector_clear(&tree->leaf_of);
}

void call_tree_clear(CallTree *tree) {
        table_clear(&tree->trie);
        vector_clear(&tree->self[0]);
        vector_clear(&tree->self[1]);
        clear_scratch(tree);
}

static void weight_add(Weight *sum, Weight weight) {
        sum->samples += weight.samples;
        sum->value += weight.value;
}

static void add_self(CallTree *tree, uint32_t node, Weight weight) {
        weight_add(&vector_extend(&tree->self[tree->side], tree->trie.n)[node], weight);
}

static void begin_tree(void *userdata) {
        CallTree *tree = userdata;

        vector_extend(&tree->leaf_of, tree->scan->tree.n_nodes);
}

static void take_rows(void *userdata, const Batch *batch) {
        CallTree *tree = userdata;

        for (size_t i = 0; i < batch->n; i++) {
                const Row *row = &batch->rows[i];
                Leaf leaf = { batch->groups[i], row->stack, { row->samples, row->value } };

                if (!batch->stacks) {
                        add_self(tree, trie_child(&tree->trie, 0, leaf.group), leaf.weight);
                        continue;
                }

                uint32_t *last = &tree->leaf_of.items[row->stack];
                if (*last != 0 && tree->leaves.items[*last - 1].group == leaf.group)
                        weight_add(&tree->leaves.items[*last - 1].weight, leaf.weight);
                else {
                        vector_push(&tree->leaves, leaf);
                        *last = tree->leaves.n;
                }
        }
}

static void end_tree(void *userdata) {
        CallTree *tree = userdata;
        g_auto(Ranking) order = {};
        uint64_t *weights = graft_start(&tree->graft, &tree->scan->tree);

        for (uint32_t i = 0; i < tree->leaves.n; i++) {
                const Leaf *leaf = &tree->leaves.items[i];

                vector_push(&order, (Ranked){ leaf->group, i });
                tree->leaf_of.items[leaf->stack] = 0;
                if (weights)
                        weights[leaf->stack] += leaf->weight.samples;
        }
        graft_weigh(&tree->graft);
        ranking_sort(&order);

        for (size_t i = 0; i < order.n && (i % BATCH_ROWS != 0 || query_may_go_on(tree->query)); i++) {
                const Leaf *leaf = &tree->leaves.items[order.items[i].index];

                if (i == 0 || order.items[i - 1].key != leaf->group)
                        graft_aim(&tree->graft, trie_child(&tree->trie, 0, leaf->group));
                add_self(tree, graft_stack(&tree->graft, leaf->stack), leaf->weight);
        }
        tree->leaves.n = 0;
}

bool call_tree_add(CallTree *tree, Scan *scan, unsigned side) {
        tree->scan = scan;
        tree->side = side;

        bool done = scan_samples(scan, &(Sink){ take_rows, begin_tree, end_tree }, tree);
        scan->folded |= tree->graft.folded;
        clear_scratch(tree);
        return done;
}

void call_tree_regroup(CallTree *tree, const uint32_t *numbers) {
        g_auto(Numbers) moved = {};
        size_t n = tree->trie.n;
        Node *nodes = tree->trie.items;
        Weight *self = vector_extend(&tree->self[0], n);
        bool merges = false;

        vector_zero(&moved, tree->scan->grouping.groups.n);
        FOREACH_ARRAY (node, nodes, n)
                if (node->parent == 0) {
                        node->location = numbers[node->location];
                        merges |= moved.items[node->location]++ > 0;
                }
        if (!merges)
                return;

        /* In place: a node never moves to a higher index. */
        vector_zero(&moved, n);
        trie_reset(&tree->trie);
        for (size_t i = 1; i < n; i++) {
                Weight weight = self[i];

                self[i] = (Weight){};
                moved.items[i] = trie_child(&tree->trie, moved.items[nodes[i].parent], nodes[i].location);
                weight_add(&self[moved.items[i]], weight);
        }
}

/* Drops the lightest nodes, and gives their weight to their callers. */
static void prune(CallTree *tree, size_t max_nodes, unsigned n_sides) {
        g_auto(Weights) weights = {};
        g_auto(Numbers) kept = {};
        Node *nodes = tree->trie.items;
        size_t n = tree->trie.n, n_groups = 0;

        vector_zero(&weights, n);
        for (unsigned side = 0; side < n_sides; side++) {
                const Weight *self = vector_extend(&tree->self[side], n);

                for (size_t i = 0; i < n; i++)
                        weights.items[i] += self[i].value ?: self[i].samples;
        }
        tree_sum_weights(nodes, n, weights.items);

        for (size_t i = 1; i < n; i++)
                if (nodes[i].parent == 0) {
                        weights.items[i] = weights.items[0] + 1;
                        n_groups++;
                }
        tree_prune(nodes, n, weights.items, MAX(max_nodes ?: ROOM_MAX, n_groups), &kept);

        /* In place, since a node never moves to a higher index. kept becomes where each has gone. */
        tree->trie.n = 1;
        for (size_t i = 1; i < n; i++) {
                bool stays = kept.items[i] == i;
                uint32_t place = kept.items[i] = stays ? tree->trie.n++ : kept.items[kept.items[i]];

                if (stays)
                        nodes[place] = (Node){ kept.items[nodes[i].parent], nodes[i].location };
                for (unsigned side = 0; side < n_sides; side++) {
                        Weight *self = tree->self[side].items, weight = self[i];

                        self[i] = (Weight){};
                        weight_add(&self[place], weight);
                }
        }
        tree->scan->folded |= max_nodes == 0 && tree->trie.n < n;
}

static int frame_compare(const void *a, const void *b, void *userdata) {
        const Frame *x = (const Frame *) userdata + *(const uint32_t *) a;
        const Frame *y = (const Frame *) userdata + *(const uint32_t *) b;

        return strcmp(x->name, y->name)                ?:
                       CMP(x->kind, y->kind)           ?:
                       g_strcmp0(x->source, y->source) ?:
                       CMP(x->line, y->line)           ?:
                                                         g_strcmp0(x->file, y->file);
}

/* Copies the frames that are in use, by name, and gives each one's new index. */
static void list_frames(const CallTree *tree, FlatTree *flat, Numbers *ret_indexes) {
        Query *query = tree->query;
        g_auto(Numbers) used = {};
        uint32_t *indexes = vector_zero(ret_indexes, query->frames.n);

        for (size_t i = 1; i < tree->trie.n; i++) {
                const Node *node = &tree->trie.items[i];

                if (node->parent != 0 && indexes[node->location]++ == 0)
                        vector_push(&used, node->location);
        }
        if (used.n > 0)
                qsort_r(used.items, used.n, sizeof(uint32_t), frame_compare, query->frames.items);

        flat->frames = arena_array(query->arena, Frame, used.n);
        VECTOR_FOREACH (frame, &used) {
                indexes[*frame] = flat->n_frames;
                flat->frames[flat->n_frames++] = query->frames.items[*frame];
        }
}

/* Gives each node its place depth first, with siblings in the order of their frames or groups. */
static size_t place_nodes(const CallTree *tree, const uint32_t *frames, Numbers *ret_places) {
        const Node *nodes = tree->trie.items;
        g_auto(Ranking) order = {};
        g_auto(Numbers) sizes = {}, taken = {};
        size_t n = tree->trie.n;
        uint32_t *places = vector_zero(ret_places, n);

        vector_zero(&sizes, n);
        for (uint32_t i = n - 1; i > 0; i--) {
                sizes.items[nodes[i].parent] += ++sizes.items[i];
                vector_push(&order,
                            (Ranked){ nodes[i].parent ? frames[nodes[i].location] : nodes[i].location, i });
        }
        ranking_sort(&order);

        vector_zero(&taken, n);
        VECTOR_FOREACH (ranked, &order) {
                places[ranked->index] = taken.items[nodes[ranked->index].parent];
                taken.items[nodes[ranked->index].parent] += sizes.items[ranked->index];
        }
        for (size_t i = 1; i < n; i++)
                if (nodes[i].parent != 0)
                        places[i] += places[nodes[i].parent] + 1;
        return order.n;
}

static void sum_totals(ProfileNode *nodes, size_t n) {
        for (size_t i = n; i > 0; i--) {
                ProfileNode *node = &nodes[i - 1];

                node->total_samples += node->self_samples;
                node->total_value += node->self_value;
                if (node->parent != NODE_NONE) {
                        nodes[node->parent].total_samples += node->total_samples;
                        nodes[node->parent].total_value += node->total_value;
                }
        }
}

bool call_tree_flatten(CallTree *tree, size_t max_nodes, unsigned n_sides, FlatTree *ret) {
        g_auto(Numbers) frames = {}, places = {};
        FlatTree flat = {};

        vector_clear(&tree->trie.slots);
        prune(tree, max_nodes, n_sides);
        list_frames(tree, &flat, &frames);
        flat.n_nodes = place_nodes(tree, frames.items, &places);
        if (!query_may_take(tree->query, n_sides * flat.n_nodes * sizeof(ProfileNode)))
                return false;

        for (unsigned side = 0; side < n_sides; side++) {
                ProfileNode *out = flat.nodes[side] =
                        arena_array(tree->query->arena, ProfileNode, flat.n_nodes);

                for (size_t i = 1; i < tree->trie.n; i++) {
                        Node node = tree->trie.items[i];
                        Weight self = tree->self[side].items[i];
                        uint32_t parent = places.items[node.parent];

                        if (node.parent == 0)
                                out[places.items[i]] =
                                        (ProfileNode){ NODE_NONE,     NODE_NONE,    0,
                                                       node.location, self.samples, self.value };
                        else
                                out[places.items[i]] = (ProfileNode){ parent,
                                                                      frames.items[node.location],
                                                                      out[parent].level + 1,
                                                                      out[parent].group,
                                                                      self.samples,
                                                                      self.value };
                }
                sum_totals(out, flat.n_nodes);
        }

        *ret = flat;
        return true;
}
