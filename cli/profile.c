/* perfctl profile */
#include "cli/describe.h"
#include "cli/output.h"
#include "cli/window.h"
#include "common/parse.h"

static const Format formats[] = {
        { "text", ENCODING_TABLES, { ".txt" } },
        { "html", ENCODING_JSON, { ".html", ".htm" }, .not_for_terminal = true },
        { "pprof", ENCODING_OPAQUE, { ".pb.gz", ".pprof", ".prof" }, .not_for_terminal = true },
        { "folded", ENCODING_LINES, { ".folded", ".collapsed" } },
        { "json", ENCODING_JSON, { ".json" } },
};

/* A row that is big enough to be shown. */
typedef struct Node {
        json_object *row;
        GPtrArray *children;
        size_t indent;
        bool is_branch; /* it has siblings */
} Node;

static void node_free(void *p) {
        Node *node = p;

        g_ptr_array_unref(node->children);
        g_free(node);
}

static int node_compare_smallest_first(const void *a, const void *b) {
        double x = json_number((*(Node *const *) a)->row, "value"),
               y = json_number((*(Node *const *) b)->row, "value");

        return (x > y) - (x < y);
}

/* The array owns the nodes, and the root comes first. */
static GPtrArray *tree_build(json_object *rows, double value_min) {
        GPtrArray *nodes = g_ptr_array_new_with_free_func(node_free);
        g_autoptr(GPtrArray) path = g_ptr_array_new();

        JSON_FOREACH (row, rows) {
                size_t level = json_object_get_uint64(json_get(row, "level"));

                if (json_number(row, "value") < value_min || level > path->len)
                        continue;

                Node *node = g_new(Node, 1);
                *node = (Node){ row, g_ptr_array_new() };
                g_ptr_array_add(nodes, node);
                if (level > 0)
                        g_ptr_array_add(((Node *) path->pdata[level - 1])->children, node);
                g_ptr_array_set_size(path, (int) level);
                g_ptr_array_add(path, node);
        }
        return nodes;
}

/* Only a fork in the tree indents, so that deep stacks stay on the screen. */
static void node_push_children(const Node *node, GPtrArray *pending) {
        g_ptr_array_sort(node->children, node_compare_smallest_first);
        FOREACH_POINTER (Node, child, node->children) {
                child->is_branch = node->children->len > 1;
                child->indent = node->indent + (child->is_branch ? 2 : 0);
                g_ptr_array_add(pending, child);
        }
}

static Table *tree_table(json_object *rows, double percent_min) {
        double whole = json_number(json_item(rows, 0), "value");
        g_autoptr(GPtrArray) nodes = tree_build(rows, whole * percent_min / 100);
        g_autoptr(GPtrArray) pending = g_ptr_array_new();
        Table *table = table_new();

        if (nodes->len > 0)
                node_push_children(nodes->pdata[0], pending);

        while (pending->len > 0) {
                const Node *node = g_ptr_array_steal_index(pending, pending->len - 1);
                double self = json_number(node->row, "self");
                bool in_kernel = g_strcmp0(json_string(node->row, "kind"), "kernel") == 0;

                table_start_row(table);
                table_set(table, "total", COLUMN_NUMBER,
                          percent_words(json_number(node->row, "value"), whole).text);
                table_set(table, "self", COLUMN_NUMBER, self > 0 ? percent_words(self, whole).text : NULL);
                table_setf(table, "call tree", COLUMN_TEXT, "%*s%s%s", (int) node->indent,
                           node->is_branch ? "+ " : "", json_string(node->row, "label") ?: "",
                           in_kernel ? " [k]" : "");
                node_push_children(node, pending);
        }
        return table;
}

/* From /samples, since a pruned tree has moved the time of rare calls to their callers. */
static int
fetch_functions(const Invocation *invocation, json_object *profile, json_object **ret, Error *error) {
        g_autoptr(Query) query = query_copy(invocation->query);

        query_set(query, "from", json_string(profile, "from"));
        query_set(query, "until", json_string(profile, "until"));
        query_set(query, "by", "");
        query_set(query, "max_nodes", NULL);
        query_set(query, "top", query_get(invocation->settings, "top") ?: "15");
        return client_get(invocation->client, "/samples", query, ret, error);
}

static int print_text(const Invocation *invocation, double percent_min, Error *error) {
        g_autoptr(json_object) profile = NULL, samples = NULL;

        int r = client_get(invocation->client, "/profile", invocation->query, &profile, error);
        if (r >= 0)
                r = fetch_functions(invocation, profile, &samples, error);
        if (r >= 0)
                r = output_open(invocation, error);
        if (r < 0)
                return r;

        g_autoptr(Table) tree = tree_table(json_get(profile, "rows"), percent_min);
        g_autoptr(Table) functions = functions_table(json_item(json_get(samples, "groups"), 0));

        command_print_heading(profile);
        table_print(tree, stdout);
        putchar('\n');
        table_print(functions, stdout);
        extent_print_caveats(profile);
        return 0;
}

/* A file says nothing of being empty until it is opened, so say here what went into it. */
static void report_file(const Invocation *invocation, const char *path) {
        g_autoptr(Query) query = query_copy(invocation->query);
        g_autoptr(json_object) totals = NULL;

        query_set(query, "format", NULL);
        query_set(query, "max_nodes", NULL);
        query_set(query, "by", "");
        query_set(query, "top", "1"); /* Old totals are kept at a finer resolution than their stacks. */
        if (fflush(stdout) != 0 || ferror(stdout) ||
            client_get(invocation->client, "/samples", query, &totals, NULL) < 0)
                return;

        g_autofree char *description = extent_describe(totals);
        print_line(stderr, "Wrote %s (%s)", path, description);
        extent_print_caveats(totals);
}

static int run_profile(const Invocation *invocation, Error *error) {
        const char *percent_text = query_get(invocation->settings, "min-percent") ?: "1";
        const char *path = query_get(invocation->settings, "output");
        const Format *format;
        char *end;

        double percent_min = g_ascii_strtod(percent_text, &end);
        if (end == percent_text || *end || !(percent_min >= 0 && percent_min <= 100))
                return error_set(error, EINVAL, "--min-percent takes a number from 0 to 100, not \"%s\"",
                                 percent_text);

        const char *top = query_get(invocation->settings, "top");
        if (top && parse_unsigned(top, 0, UINT32_MAX, &(uint64_t){ 0 }) < 0)
                return error_set(error, EINVAL, "--top takes a whole number, not \"%s\"", top);

        int r = output_choose_format(invocation, formats, G_N_ELEMENTS(formats), &format, error);
        if (r >= 0)
                r = window_wait(invocation, "/profile", error);
        if (r < 0)
                return r;

        if (format->encoding == ENCODING_TABLES) {
                query_set_default(invocation->query, "by", "comm");
                return print_text(invocation, percent_min, error);
        }

        query_set(invocation->query, "format", format->name);
        r = output_relay(invocation, "/profile", format, error);
        if (r >= 0 && path && !g_str_equal(path, "-"))
                report_file(invocation, path);
        return r;
}

const Command command_profile = {
        .name = "profile",
        .summary = "The call tree and the busiest functions, or a flame graph\n"
                   "Formats: text, html, pprof, folded, json",
        .example = "perfctl profile --container web --seconds 30 -o web.html",
        .options = OPTIONS_JSON | OPTIONS_RANGE | OPTIONS_WAIT | OPTIONS_SELECT | OPTIONS_STACKS |
                   OPTIONS_GROUP | OPTIONS_LIMIT | OPTIONS_TOP | OPTIONS_TREE | OPTIONS_OUTPUT,
        .run = run_profile,
};
