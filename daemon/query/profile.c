#include "daemon/query/calltree.h"

DEFINE_RESULT_FREE(Profile, profile_free)

static void list_groups(Scan *scan, CallTree *tree, Profile *profile) {
        g_auto(Ranking) ranking = {};
        g_auto(Numbers) numbers = {};
        size_t limit = scan->selection->limit;

        grouping_rank(&scan->grouping, &ranking);
        profile->n_groups = ranking.n > limit ? limit + 1 : ranking.n;
        profile->groups = arena_array(scan->query->arena, LabelSet, profile->n_groups);

        vector_zero(&numbers, scan->grouping.groups.n);
        for (size_t i = 0; i < ranking.n; i++) {
                numbers.items[ranking.items[i].index] = MIN(i, limit);
                if (i < limit && query_may_go_on(scan->query))
                        profile->groups[i] = grouping_labels(&scan->grouping, ranking.items[i].index);
        }
        call_tree_regroup(tree, numbers.items);
}

int query_profile(Store *store, const Selection *selection, size_t max_nodes, Profile **ret, Error *error) {
        g_auto(Query) query = {};
        g_auto(Scan) scan = {};
        g_auto(CallTree) tree = {};
        FlatTree flat;

        query_begin(&query, store, error);
        query.identity = selection->binaries ? FRAMES_BY_BINARY : FRAMES_BY_NAME;
        call_tree_init(&tree, &query, max_nodes);
        if (!scan_init(&scan, &query, selection, NULL, (Needs){ .samples = true, .stacks = true }) ||
            !call_tree_add(&tree, &scan, 0))
                return query.failure;

        Profile *profile = arena_array(query.arena, Profile, 1);
        list_groups(&scan, &tree, profile);
        if (!call_tree_flatten(&tree, max_nodes, 1, &flat))
                return query.failure;

        profile->frames = flat.frames;
        profile->n_frames = flat.n_frames;
        profile->nodes = flat.nodes[0];
        profile->n_nodes = flat.n_nodes;
        profile->extent = scan_extent(&scan, 0, NULL);
        return query_deliver(&query, profile, ret);
}
