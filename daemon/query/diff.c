#include <math.h>

#include "daemon/query/calltree.h"

/* In standard deviations. A diff tests hundreds of functions, so two would flag dozens by chance. */
#define NOISE_LIMIT 3.0

enum {
        BASE,
        NOW,
        SIDES
};

typedef struct FunctionSums {
        Amount self[SIDES], total[SIDES];
        uint32_t depth; /* how often it is on the path that is being walked */
} FunctionSums;

DEFINE_RESULT_FREE(Diff, diff_free)

static double ratio(double a, double b) {
        return b > 0 ? a / b : 0;
}

/* Takes each side's samples as a Poisson count over its exposure, and asks whether one rate explains both.
 * Shares of a whole vary less, as they cannot pass 1. */
static bool is_noise(const Change *change, double base_exposure, double exposure, bool is_share) {
        if (base_exposure <= 0 || exposure <= 0)
                return true;

        double base = change->base.value, now = change->now.value;
        double base_weight = ratio(base, change->base.samples), weight = ratio(now, change->now.samples);
        double pooled = (base + now) / (base_exposure + exposure);
        double variance =
                pooled * ((base_weight ?: weight) / base_exposure + (weight ?: base_weight) / exposure);

        if (is_share)
                variance *= 1 - pooled;
        return fabs(now / exposure - base / base_exposure) <= NOISE_LIMIT * sqrt(MAX(variance, 0));
}

static Change make_change(const Diff *diff, Amount base, Amount now) {
        double unit = g_str_equal(diff->extent.unit, "nanoseconds") ? 1 : NSEC_PER_SEC;
        Change change = {
                .base = base,
                .now = now,
                .base_rate = ratio(base.value * unit, diff->base_extent.covered),
                .rate = ratio(now.value * unit, diff->extent.covered),
                .base_share = ratio(base.value, diff->base_extent.total.value),
                .share = ratio(now.value, diff->extent.total.value),
        };

        change.rate_is_noise = is_noise(&change, diff->base_extent.covered, diff->extent.covered, false);
        change.share_is_noise =
                is_noise(&change, diff->base_extent.total.value, diff->extent.total.value, true);
        return change;
}

/* Sorts the biggest change first: the bits of a positive double order as it does. */
static uint64_t change_rank(const Diff *diff, Amount base, Amount now) {
        double size =
                fabs(ratio(now.value, diff->extent.covered) - ratio(base.value, diff->base_extent.covered));
        uint64_t bits;

        memcpy(&bits, &size, sizeof(bits));
        return ~bits;
}

static Amount self_of(const CallTree *tree, unsigned side, size_t node) {
        return (Amount){ .samples = tree->self[side].items[node].samples,
                         .value = tree->self[side].items[node].value };
}

/* Walks the whole tree depth first, so that a recursive function's total counts each stack once. */
static void sum_functions(const CallTree *tree, FunctionSums *sums) {
        const Node *nodes = tree->trie.items;
        g_auto(Numbers) children = {}, siblings = {};
        Amount walked[SIDES] = {};

        vector_zero(&children, tree->trie.n);
        vector_zero(&siblings, tree->trie.n);
        for (uint32_t i = 1; i < tree->trie.n; i++) {
                siblings.items[i] = children.items[nodes[i].parent];
                children.items[nodes[i].parent] = i;
        }

        for (uint32_t node = 0; node != NONE;) {
                uint32_t child = children.items[node];
                uint32_t at = child ?: node;
                FunctionSums *sum =
                        at != 0 && nodes[at].parent != 0 ? &sums[nodes[at].location] : &(FunctionSums){};

                /* A function's total is what is walked between entering and leaving its outermost call. */
                bool outermost = child ? sum->depth++ == 0 : --sum->depth == 0;
                for (unsigned side = 0; side < SIDES; side++) {
                        if (outermost) {
                                sum->total[side].samples +=
                                        child ? -walked[side].samples : walked[side].samples;
                                sum->total[side].value += child ? -walked[side].value : walked[side].value;
                        }
                        if (child) {
                                amount_add(&sum->self[side], self_of(tree, side, child));
                                amount_add(&walked[side], self_of(tree, side, child));
                        }
                }

                if (child)
                        children.items[node] = siblings.items[child];
                node = child ?: nodes[node].parent;
        }
}

static void list_functions(Diff *diff, const CallTree *tree, const Frame *frames, size_t limit) {
        Query *query = tree->query;
        g_autofree FunctionSums *sums = g_new0(FunctionSums, query->frames.n + 1);
        g_auto(Ranking) order = {};

        sum_functions(tree, sums);
        for (uint32_t i = 0; i < query->frames.n; i++)
                if (sums[i].total[BASE].samples + sums[i].total[NOW].samples > 0)
                        vector_push(
                                &order,
                                (Ranked){ change_rank(diff, sums[i].total[BASE], sums[i].total[NOW]), i });

        /* Those whose own time changed alike, most by not having any, go by their totals. */
        ranking_sort(&order);
        VECTOR_FOREACH (ranked, &order)
                ranked->key =
                        change_rank(diff, sums[ranked->index].self[BASE], sums[ranked->index].self[NOW]);
        ranking_sort(&order);

        diff->n_functions = MIN(order.n, limit);
        diff->functions = arena_array(query->arena, FunctionChange, diff->n_functions);
        for (size_t i = 0; i < diff->n_functions; i++) {
                const FunctionSums *sum = &sums[order.items[i].index];

                diff->functions[i] =
                        (FunctionChange){ &frames[order.items[i].index],
                                          make_change(diff, sum->self[BASE], sum->self[NOW]),
                                          make_change(diff, sum->total[BASE], sum->total[NOW]) };
        }
}

static void list_stacks(Diff *diff, const CallTree *tree, const Frame *frames, size_t limit) {
        const Node *nodes = tree->trie.items;
        Arena *arena = tree->query->arena;
        g_auto(Ranking) order = {};

        for (uint32_t i = 1; i < tree->trie.n; i++)
                if (nodes[i].parent != 0 &&
                    self_of(tree, BASE, i).samples + self_of(tree, NOW, i).samples > 0)
                        vector_push(&order, (Ranked){ change_rank(diff, self_of(tree, BASE, i),
                                                                  self_of(tree, NOW, i)),
                                                      i });
        ranking_sort(&order);

        diff->n_stacks = MIN(order.n, limit);
        if (!query_may_take(tree->query, diff->n_stacks * sizeof(StackChange)))
                return;

        diff->stacks = arena_array(arena, StackChange, diff->n_stacks);
        for (size_t i = 0; i < diff->n_stacks && query_may_go_on(tree->query); i++) {
                StackChange *stack = &diff->stacks[i];
                uint32_t leaf = order.items[i].index;

                for (uint32_t node = leaf; nodes[node].parent != 0; node = nodes[node].parent)
                        stack->n_frames++;
                stack->frames = arena_array(arena, const Frame *, stack->n_frames);
                for (size_t node = leaf, level = stack->n_frames; level > 0; node = nodes[node].parent)
                        stack->frames[--level] = &frames[nodes[node].location];
                stack->change = make_change(diff, self_of(tree, BASE, leaf), self_of(tree, NOW, leaf));
        }
}

int query_diff(Store *store,
               const Selection *selection,
               const Selection *base,
               size_t max_nodes,
               Diff **ret,
               Error *error) {
        Selection sides[SIDES] = { *base, *selection };
        g_auto(Query) query = {};
        g_auto(CallTree) tree = {};
        g_auto(Scan) base_scan = {}, scan = {};
        Scan *scans[SIDES] = { &base_scan, &scan };
        FlatTree flat;

        query_begin(&query, store, error);
        /* Which side is merged first must not decide which stacks are folded, so it takes all the room it
         * can. */
        call_tree_init(&tree, &query, 0);
        for (unsigned side = 0; side < SIDES; side++) {
                sides[side].by = NULL;
                if (!scan_init(scans[side], &query, &sides[side], NULL,
                               (Needs){ .samples = true, .stacks = true }) ||
                    !call_tree_add(&tree, scans[side], side))
                        return query.failure;
                tree.graft.room = MAX(tree.graft.room, tree.trie.n);
        }
        vector_extend(&tree.self[BASE], tree.trie.n);
        vector_extend(&tree.self[NOW], tree.trie.n);

        Diff *diff = arena_array(query.arena, Diff, 1);
        const Frame *frames = arena_copy(query.arena, query.frames.items, query.frames.n * sizeof(Frame));
        diff->base_extent = scan_extent(&base_scan, 0, NULL);
        diff->extent = scan_extent(&scan, 0, NULL);
        diff->total = make_change(diff, diff->base_extent.total, diff->extent.total);
        list_functions(diff, &tree, frames, selection->limit);
        list_stacks(diff, &tree, frames, selection->limit);
        if (!call_tree_flatten(&tree, max_nodes, SIDES, &flat))
                return query.failure;

        diff->frames = flat.frames;
        diff->n_frames = flat.n_frames;
        diff->base_nodes = flat.nodes[BASE];
        diff->nodes = flat.nodes[NOW];
        diff->n_nodes = flat.n_nodes;
        return query_deliver(&query, diff, ret);
}
