/* The calls that give stacks: as a flame graph, a diff of two, or pprof. */
#include "daemon/api/encode/pprof.h"
#include "daemon/api/encode/pprof.pb-c.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/api/pyroscope/call.h"

#define SIDES_MAX 2

/* One tree, or the two sides of a diff. */
typedef struct Tree {
        const Frame *frames;
        size_t n_frames;
        const ProfileNode *sides[SIDES_MAX];
        size_t n_sides, n_nodes;
} Tree;

typedef struct LevelCursor {
        int64_t next[SIDES_MAX]; /* where the next bar starts */
        int64_t end[SIDES_MAX];  /* of the last bar */
} LevelCursor;

static void graph_make_levels(Querier__FlameGraph *graph, Call *call, const Tree *tree) {
        FOREACH_ARRAY (node, tree->sides[0], tree->n_nodes)
                graph->n_levels = MAX(graph->n_levels, node->level + 1);

        graph->levels = call_new_messages(call, &querier__level__descriptor, graph->n_levels);
        FOREACH_ARRAY (node, tree->sides[0], tree->n_nodes)
                graph->levels[node->level]->n_values += 3 * tree->n_sides + 1;
        FOREACH_ARRAY (level, graph->levels, graph->n_levels) {
                (*level)->values = call_keep(call, g_new(int64_t, (*level)->n_values));
                (*level)->n_values = 0;
        }
}

static void graph_fill_levels(Querier__FlameGraph *graph, const Tree *tree) {
        g_autofree LevelCursor *cursors = g_new0(LevelCursor, graph->n_levels + 1);

        for (size_t i = 0; i < tree->n_nodes; i++) {
                const ProfileNode *shape = &tree->sides[0][i];
                Querier__Level *level = graph->levels[shape->level];
                LevelCursor *cursor = &cursors[shape->level];

                for (size_t side = 0; side < tree->n_sides; side++) {
                        const ProfileNode *node = &tree->sides[side][i];
                        int64_t start = cursor->next[side];

                        level->values[level->n_values++] = start - cursor->end[side];
                        level->values[level->n_values++] = node->total_value;
                        level->values[level->n_values++] = node->self_value;
                        cursor->next[side] = cursor->end[side] = start + node->total_value;
                        cursor[1].next[side] = start + node->self_value;
                        graph->max_self = MAX(graph->max_self, (int64_t) node->self_value);
                }
                level->values[level->n_values++] = shape->frame == NODE_NONE ? 0 : shape->frame + 1;
        }
}

static int call_reply_tree(Call *call, Tree tree) {
        static const ProfileNode bare_root = { .frame = NODE_NONE };
        Querier__FlameGraph graph = QUERIER__FLAME_GRAPH__INIT;
        Querier__Flame reply = QUERIER__FLAME__INIT;

        /* Grafana reads the root without looking whether there is one. */
        if (tree.n_nodes == 0)
                tree = (Tree){ .sides = { &bare_root, &bare_root }, .n_sides = tree.n_sides, .n_nodes = 1 };

        graph.names = call_keep(call, g_new(char *, tree.n_frames + 1));
        graph.names[graph.n_names++] = (char *) "total";
        FOREACH_ARRAY (frame, tree.frames, tree.n_frames)
                graph.names[graph.n_names++] = (char *) frame->name;

        graph_make_levels(&graph, call, &tree);
        graph_fill_levels(&graph, &tree);

        graph.total = tree.sides[0]->total_value;
        if (tree.n_sides == 2) {
                graph.leftticks = tree.sides[0]->total_value;
                graph.rightticks = tree.sides[1]->total_value;
                graph.total += graph.rightticks;
        }
        reply.flamegraph = &graph;
        return call_reply(call, &reply.base);
}

/* A negative number asks for all. */
static size_t nodes_wanted(int64_t max_nodes, size_t fallback) {
        return max_nodes == 0 ? fallback : (size_t) MAX(max_nodes, 0);
}

static int scope_init_flame(Scope *scope, Call *call, const Querier__FlameRequest *request) {
        if (!request)
                return error_set(call->error, EINVAL, "a diff needs both left and right");
        if (request->format > QUERIER__FORMAT__PROFILE_FORMAT_FLAMEGRAPH)
                return error_set(call->error, ENOSYS, "the only format is PROFILE_FORMAT_FLAMEGRAPH");

        int r = call_check_narrowing(call, request->stack_trace_selector,
                                     request->n_profile_id_selector + request->n_trace_id_selector +
                                             request->n_span_selector);
        return r < 0 ? r :
                       scope_init_kind(scope, call, request->profile_typeid, request->label_selector,
                                       request->start, request->end);
}

int call_flame(Call *call, const void *message) {
        const Querier__FlameRequest *request = message;
        g_autoptr(Profile) profile = NULL;
        g_auto(Scope) scope = {};

        int r = scope_init_flame(&scope, call, request);
        if (r >= 0)
                r = query_profile(call->store, scope.selection,
                                  nodes_wanted(request->max_nodes, FLAME_NODES_DEFAULT), &profile,
                                  call->error);
        if (r < 0)
                return r;

        return call_reply_tree(
                call, (Tree){ profile->frames, profile->n_frames, { profile->nodes }, 1, profile->n_nodes });
}

int call_diff(Call *call, const void *message) {
        const Querier__DiffRequest *request = message;
        g_auto(Scope) left = {}, right = {};
        g_autoptr(Diff) diff = NULL;

        int r = scope_init_flame(&left, call, request->left);
        if (r >= 0)
                r = scope_init_flame(&right, call, request->right);
        if (r < 0)
                return r;
        if (strcmp(left.selection->event, right.selection->event) != 0)
                return error_set(call->error, EINVAL, "the sides of a diff must be of one profile type");

        /* Only the tree is wanted, not the lists of changes. */
        left.selection->limit = right.selection->limit = 1;
        r = query_diff(call->store, right.selection, left.selection,
                       nodes_wanted(request->left->max_nodes, FLAME_NODES_DEFAULT), &diff, call->error);
        if (r < 0)
                return r;

        return call_reply_tree(
                call,
                (Tree){ diff->frames, diff->n_frames, { diff->base_nodes, diff->nodes }, 2, diff->n_nodes });
}

int call_pprof(Call *call, const void *message) {
        const Querier__PprofRequest *request = message;
        g_autoptr(Profile) profile = NULL;
        g_auto(Scope) scope = {};

        int r = call_check_narrowing(call, request->stack_trace_selector,
                                     request->n_profile_id_selector + request->n_trace_id_selector);
        if (r >= 0)
                r = scope_init_kind(&scope, call, request->profile_typeid, request->label_selector,
                                    request->start, request->end);
        if (r < 0)
                return r;

        scope.selection->binaries = scope.selection->lines = true;
        r = query_profile(call->store, scope.selection, nodes_wanted(request->max_nodes, 0), &profile,
                          call->error);
        if (r < 0)
                return r;

        g_autoptr(GBytes) packed = profile_to_pprof(profile);
        return call_reply_packed(call, &pprof__profile__descriptor, packed);
}
