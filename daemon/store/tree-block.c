/* A function calls few others, however many stacks it is in. So a tree is stored as each location's list of
 * callees, commonest first, and a node as its place in that list: about half a byte once compressed. */
#include "daemon/store/block.h"

/* The low bits of a node's symbol. The rest is its place among its caller's callees. */
enum {
        HAS_CHILD = 1 << 0,
        HAS_SIBLING = 1 << 1,
        PLACE_SHIFT = 2,
};

static const Layout location_layout = {
        sizeof(Location),
        { FIELD_DELTA(Location, function), FIELD_PLAIN(Location, module), FIELD_PLAIN(Location, line) },
};

static const Layout number_layout = { sizeof(uint32_t), { { 0, sizeof(uint32_t) } } };

/* Callers count from 1, and 0 is the root. */
typedef struct Call {
        uint32_t caller, callee;
        uint32_t count, place;
} Call;

void tree_block_clear(TreeBlock *block) {
        vector_clear(&block->locations);
        vector_clear(&block->nodes);
}

/* Writes them in the order of their names, and gives their new numbers. */
static void encode_locations(Encoder *encoder, const Tree *tree, Numbers *ret_numbers) {
        g_auto(Ranking) order = {};
        g_auto(Locations) sorted = {};

        for (uint32_t i = 0; i < tree->n_locations; i++)
                vector_push(&order,
                            (Ranked){ (uint64_t) tree->locations[i].function << 32 | tree->locations[i].line,
                                      i });
        ranking_sort(&order);

        vector_resize(ret_numbers, order.n);
        VECTOR_FOREACH (item, &order) {
                ret_numbers->items[item->index] = sorted.n;
                vector_push(&sorted, tree->locations[item->index]);
        }
        encoder_vector(encoder, &location_layout, &sorted);
}

/* Writes the lists of callees, and gives each node's place in its list. */
static void encode_calls(Encoder *encoder, const Tree *tree, const uint32_t *numbers, uint32_t *places) {
        TABLE(Call) calls = {};
        g_auto(Ranking) order = {};
        g_auto(Numbers) lengths = {}, callees = {};

        for (size_t i = 1; i < tree->n_nodes; i++) {
                const Node *node = &tree->nodes[i];
                Call call = { node->parent ? numbers[tree->nodes[node->parent].location] + 1 : 0,
                              numbers[node->location] };

                places[i] = table_intern(&calls, &call, offsetof(Call, count));
                calls.items[places[i]].count++;
        }

        for (uint32_t i = 0; i < calls.n; i++)
                vector_push(&order,
                            (Ranked){ (uint64_t) calls.items[i].caller << 32 | ~calls.items[i].count, i });
        ranking_sort(&order);

        vector_zero(&lengths, tree->n_locations + 1);
        VECTOR_FOREACH (item, &order) {
                Call *call = &calls.items[item->index];

                call->place = lengths.items[call->caller]++;
                /* Names are numbered as they are first seen, so a callee's is often near its caller's. */
                vector_push(&callees, zigzag((uint64_t) call->callee - call->caller));
        }
        encoder_records(encoder, &number_layout, lengths.items, lengths.n);
        encoder_vector(encoder, &number_layout, &callees);

        for (size_t i = 1; i < tree->n_nodes; i++)
                places[i] = calls.items[places[i]].place;
        table_clear(&calls);
}

Span tree_block_encode(Encoder *encoder, const Tree *tree, Numbers *ret_numbers) {
        g_auto(Numbers) locations = {}, places = {}, children = {}, siblings = {}, pending = {};
        g_auto(Bytes) symbols = {};
        size_t n = tree->n_nodes;

        encoder_begin(encoder);
        encoder_number(encoder, tree->folded);
        encode_locations(encoder, tree, &locations);
        encode_calls(encoder, tree, locations.items, vector_resize(&places, n));

        vector_zero(&children, n);
        vector_zero(&siblings, n);
        for (size_t i = n - 1; i > 0; i--) {
                siblings.items[i] = children.items[tree->nodes[i].parent];
                children.items[tree->nodes[i].parent] = i;
        }

        uint32_t *numbers = vector_zero(ret_numbers, n), next = 1;
        for (uint32_t node = children.items[0]; node != 0;) {
                uint32_t child = children.items[node], sibling = siblings.items[node];

                numbers[node] = next++;
                bytes_append_varint(&symbols, places.items[node] << PLACE_SHIFT | (child ? HAS_CHILD : 0) |
                                                      (sibling ? HAS_SIBLING : 0));
                if (sibling)
                        vector_push(&pending, sibling);
                node = child ?: pending.n > 0 ? pending.items[--pending.n] : 0;
        }
        encoder_number(encoder, n - 1);
        encoder_chunk(encoder, bytes_span(&symbols));
        return encoder_finish(encoder);
}

/* The callees of caller i become callees[starts[i]] up to callees[starts[i + 1]]. */
static bool decode_calls(Decoder *decoder, size_t n_locations, Numbers *starts, Numbers *callees) {
        uint32_t *start = vector_zero(starts, n_locations + 2);

        decoder_records(decoder, &number_layout, start + 1, n_locations + 1);
        decoder_vector(decoder, &number_layout, callees);

        for (size_t caller = 0; caller <= n_locations; caller++) {
                if (start[caller + 1] > callees->n - start[caller])
                        return false;

                start[caller + 1] += start[caller];
                for (uint32_t i = start[caller]; i < start[caller + 1]; i++) {
                        callees->items[i] = caller + unzigzag(callees->items[i]);
                        if (callees->items[i] >= n_locations)
                                return false;
                }
        }
        return true;
}

static bool
decode_nodes(Span bytes, const uint32_t *starts, const uint32_t *callees, Node *nodes, size_t n) {
        g_auto(Numbers) stack = {};
        Cursor symbols = { bytes };
        /* The parents that have more children to come. The loop has no branches, as none could be foreseen.
         */
        uint32_t *waiting = vector_resize(&stack, n + 1);
        size_t depth = n > 1;

        waiting[1] = 0;
        nodes[0] = (Node){ 0, NONE };
        for (uint32_t i = 1; i < n; i++) {
                if (depth == 0)
                        return false;

                uint64_t symbol = cursor_varint(&symbols);
                uint32_t parent = waiting[depth], caller = nodes[parent].location + 1;
                uint64_t call = starts[caller] + (symbol >> PLACE_SHIFT);
                if (call >= starts[caller + 1])
                        return false;

                nodes[i] = (Node){ parent, callees[call] };
                depth -= !(symbol & HAS_SIBLING);
                waiting[depth + 1] = i;
                depth += symbol & HAS_CHILD;
        }
        return depth == 0 && !symbols.failed && symbols.rest.size == 0;
}

int tree_block_decode(Decoder *decoder, Span bytes, TreeBlock *block) {
        g_auto(Numbers) starts = {}, callees = {};

        decoder_begin(decoder, bytes);
        bool folded = decoder_number(decoder, 1);
        decoder_vector(decoder, &location_layout, &block->locations);
        if (!decode_calls(decoder, block->locations.n, &starts, &callees))
                return -EBADMSG;

        size_t n = decoder_number(decoder, CODEC_RECORDS_MAX) + 1;
        Span symbols = decoder_chunk(decoder);
        if (symbols.size < n - 1)
                return -EBADMSG;

        bool valid = decode_nodes(symbols, starts.items, callees.items, vector_resize(&block->nodes, n), n);
        block->tree = (Tree){ block->locations.items, block->locations.n, block->nodes.items, n, folded };
        return decoder_finish(decoder, valid);
}
