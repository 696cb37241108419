#include <ftw.h>

#include "daemon/status/status.h"
#include "tests/unit/store/fixture.h"

int fixture_setup(void **state) {
        Fixture *fixture = *state = g_new0(Fixture, 1);

        /* In memory, where thousands of commits take no time. */
        fixture->directory = g_strdup("/dev/shm/perfd-store-XXXXXX");
        int r = g_mkdtemp(fixture->directory) ? 0 : -1;
        fixture->now = EPOCH;
        fixture->config = config_new();
        g_free(fixture->config->state_dir);
        fixture->config->state_dir = g_strdup(fixture->directory);
        return r;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
        return remove(path);
}

int fixture_teardown(void **state) {
        Fixture *fixture = *state;

        fixture_close(fixture);
        int r = nftw(fixture->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        config_free(fixture->config);
        g_free(fixture->directory);
        g_free(fixture);
        return r;
}

void fixture_open(Fixture *fixture) {
        fixture_close(fixture);
        assert_ok(fixture, store_open_sized(fixture->config, 2, &fixture->store, &fixture->error));
}

void fixture_close(Fixture *fixture) {
        g_clear_pointer(&fixture->store, store_free);
}

char *fixture_path(const Fixture *fixture, const char *name) {
        return g_build_filename(fixture->config->state_dir, name, NULL);
}

int fixture_parse(Fixture *fixture, const char *text, Selection **ret, Selection **ret_base) {
        g_autofree char *whole =
                strstr(text, "from=") || strstr(text, "until=") ?
                        g_strdup(text) :
                        g_strconcat("from=0&until=4000000000", *text ? "&" : "", text, NULL);
        g_auto(GStrv) pairs = g_strsplit(whole, "&", 0);
        g_autofree Parameter *parameters = g_new(Parameter, g_strv_length(pairs));
        size_t n = 0;

        STRV_FOREACH (pair, pairs) {
                char *value = *pair;
                const char *name = strsep(&value, "=");

                parameters[n++] = (Parameter){ name, value };
        }
        return ret_base ? selection_parse_pair(fixture->store, parameters, n, fixture->now, ret, ret_base,
                                               &fixture->error) :
                          selection_parse(fixture->store, parameters, n, fixture->now, ret, &fixture->error);
}

Selection *fixture_select(Fixture *fixture, const char *text) {
        Selection *selection = NULL;

        assert_ok(fixture, fixture_parse(fixture, text, &selection, NULL));
        return selection;
}

Groups *fixture_groups(Fixture *fixture, const char *text) {
        g_autoptr(Selection) selection = fixture_select(fixture, text);
        Groups *groups = NULL;

        assert_ok(fixture, query_groups(fixture->store, selection, &groups, &fixture->error));
        return groups;
}

Series *fixture_series(Fixture *fixture, const char *text, unsigned step) {
        g_autoptr(Selection) selection = fixture_select(fixture, text);
        Series *series = NULL;

        assert_ok(fixture,
                  query_series(fixture->store, selection, step * NSEC_PER_SEC, &series, &fixture->error));
        return series;
}

Extent fixture_extent(Fixture *fixture, const char *text) {
        g_autofree char *totals = g_strconcat(text, *text ? "&" : "", "top=0", NULL);
        g_autoptr(Groups) groups = fixture_groups(fixture, totals);
        Extent extent = groups->extent;

        extent.event = extent.unit = extent.notice = NULL;
        return extent;
}

static int line_compare(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

char *fixture_folded(Fixture *fixture, const char *text, size_t max_nodes) {
        g_autoptr(Selection) selection = fixture_select(fixture, text);
        g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(Profile) profile = NULL;

        assert_ok(fixture, query_profile(fixture->store, selection, max_nodes, &profile, &fixture->error));
        FOREACH_ARRAY (leaf, profile->nodes, profile->n_nodes) {
                if (leaf->self_samples == 0)
                        continue;

                GString *line = g_string_new(NULL);
                for (const ProfileNode *node = leaf; node->level > 0; node = &profile->nodes[node->parent]) {
                        const Frame *frame = &profile->frames[node->frame];
                        g_autofree char *number = frame->line ? g_strdup_printf(":%u", frame->line) : NULL;

                        g_string_prepend(line, node == leaf ? "" : ";");
                        g_string_prepend(g_string_prepend(line, number ?: ""), frame->name);
                }
                g_string_append_printf(line, " %" G_GUINT64_FORMAT "\n", leaf->self_samples);
                g_ptr_array_add(lines, g_string_free(line, false));
        }
        g_ptr_array_sort(lines, line_compare);
        g_ptr_array_add(lines, NULL);
        return g_strjoinv("", (char **) lines->pdata);
}

void fixture_add(Fixture *fixture, Samples samples) {
        g_auto(GStrv) names = g_strsplit(samples.stack ?: "", ";", 0);
        g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func(g_free);

        for (size_t i = g_strv_length(names); i > 0; i--) {
                char *line = names[i - 1], *name = strsep(&line, ":");

                g_ptr_array_add(frames, frame_copy(&(Frame){
                                                .name = name + (name[0] == '~'),
                                                .file = samples.file ?: "/bin/test",
                                                .source = line ? "test.c" : NULL,
                                                .line = line ? g_ascii_strtoull(line, NULL, 10) : 0,
                                                .kind = name[0] == '~' ? FRAME_PLUMBING : FRAME_NATIVE,
                                                .named = true,
                                        }));
        }

        samples.cgroup.path = samples.cgroup.path ?: "/";
        task_labels_seal(&samples.task);
        cgroup_labels_seal(&samples.cgroup);
        for (unsigned i = 0; i < MAX(samples.n, 1); i++)
                store_add_sample(fixture->store, &(Sample){
                                                         .time = samples.time ?: EPOCH,
                                                         .event = samples.event,
                                                         .value = SAMPLE_PERIOD,
                                                         .task = &samples.task,
                                                         .cgroup = &samples.cgroup,
                                                         .frames = (const Frame *const *) frames->pdata,
                                                         .n_frames = frames->len,
                                                         .truncated = samples.truncated,
                                                 });
        store_publish(fixture->store);
}

void fixture_skip_to(Fixture *fixture, nsec_t time) {
        store_add_coverage(fixture->store, EVENT_CPU, time - 1, time);
        store_settle(fixture->store);
        store_add_coverage(fixture->store, EVENT_CPU, time, time + 1);
        store_settle(fixture->store);
}

int64_t status_figure(const char *section, const char *name) {
        FOREACH_POINTER (StatusFigure, figure, status_figures())
                if (g_str_equal(figure->section, section) && g_str_equal(figure->name, name))
                        return figure->value;

        fail_msg("no figure %s.%s", section, name);
        return 0;
}

char *status_reason(const char *feature) {
        g_autoptr(GPtrArray) features = status_features();

        FOREACH_POINTER (StatusFeature, known, features)
                if (g_str_equal(known->name, feature))
                        return g_strdup(known->reason);
        return NULL;
}
