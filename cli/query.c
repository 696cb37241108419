#include <string.h>

#include "cli/query.h"

struct Query {
        GHashTable *parameters;
};

Query *query_new(void) {
        Query *query = g_new(Query, 1);

        query->parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        return query;
}

Query *query_copy(const Query *query) {
        Query *copy = query_new();
        GHashTableIter iterator;

        g_hash_table_iter_init(&iterator, query->parameters);
        for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);)
                query_set(copy, name, value);
        return copy;
}

void query_free(Query *query) {
        g_hash_table_unref(query->parameters);
        g_free(query);
}

const char *query_get(const Query *query, const char *name) {
        return g_hash_table_lookup(query->parameters, name);
}

void query_set(Query *query, const char *name, const char *value) {
        if (value)
                g_hash_table_insert(query->parameters, g_strdup(name), g_strdup(value));
        else
                g_hash_table_remove(query->parameters, name);
}

void query_set_default(Query *query, const char *name, const char *value) {
        if (!query_get(query, name))
                query_set(query, name, value);
}

void query_require_label(Query *query, const char *name, const char *value) {
        g_autofree char *earlier = g_strstrip(g_strdup(query_get(query, "match") ?: "{}"));
        g_autoptr(GString) match = g_string_new(NULL);

        g_string_printf(match, "{%s=\"", name);
        for (const char *p = value ?: ""; *p; p++)
                if (*p == '"' || *p == '\\' || g_ascii_iscntrl(*p))
                        g_string_append_printf(match, "\\x%02x", *p);
                else
                        g_string_append_c(match, *p);

        /* A selector may end in a comma. */
        if (earlier[0] == '{')
                g_string_append_printf(match, "\",%s", earlier + 1);
        else
                g_string_append_printf(match, "\",%s}", earlier);
        query_set(query, "match", match->str);
}

char *query_encode(const Query *query) {
        GString *text = g_string_new(NULL);
        GHashTableIter iterator;

        g_hash_table_iter_init(&iterator, query->parameters);
        for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);) {
                g_string_append_c(text, text->len > 0 ? '&' : '?');
                g_string_append_uri_escaped(text, name, NULL, false);
                g_string_append_c(text, '=');
                g_string_append_uri_escaped(text, value, NULL, false);
        }
        return g_string_free(text, false);
}
