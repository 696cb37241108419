/* A stored sample of each released format must go on giving the answers that it gave, and no bytes may upset
 * the decoders.
 *
 * `test-formats write N` makes the sample of a new format N. Those of released formats never change. */
#include <inttypes.h>

#include "daemon/store/journal.h"
#include "daemon/store/part.h"
#include "tests/unit/store/fixture.h"

static char *sample_path(const char *version, const char *suffix) {
        return g_strdup_printf("%s/format-%s.%s", SAMPLES_DIRECTORY, version, suffix);
}

static void copy_file(const char *from, const char *to) {
        g_autofree char *data = NULL;
        size_t size;

        assert_true(g_file_get_contents(from, &data, &size, NULL));
        assert_true(g_file_set_contents(to, data, size, NULL));
}

static void install_sample(Fixture *fixture, const char *version) {
        g_autofree char *stored = sample_path(version, "db"), *path = fixture_path(fixture, DATABASE_FILE);

        copy_file(stored, path);
}

static void describe_labels(GString *out, const LabelSet *labels) {
        FOREACH_ARRAY (label, labels->items, labels->n_items)
                g_string_append_printf(out, "%s=%s/%" PRIu64 " ", label->name, label->value,
                                       label->id.inode);
        g_string_append_printf(out, "started %" PRIi64 ": ", labels->started);
}

static void describe_groups(Fixture *fixture, const char *text, GString *out) {
        g_autoptr(Groups) groups = fixture_groups(fixture, text);

        g_string_append_printf(out, "# %s\ncovered %" PRIi64 " lost %" PRIu64 " %s\n", text,
                               groups->extent.covered, groups->extent.lost, groups->extent.unit);
        FOREACH_ARRAY (group, groups->groups, groups->n_groups) {
                describe_labels(out, &group->labels);
                g_string_append_printf(out,
                                       "%" PRIu64 " %" PRIu64 " %" PRIu64 " held %" PRIi64 " %" PRIi64
                                       " %" PRIi64 "\n",
                                       group->amount.samples, group->amount.kernel_samples,
                                       group->amount.value, group->restraint.limit_millicores,
                                       group->restraint.throttled, group->restraint.pressure);
        }
}

static void describe_counters(Fixture *fixture, const char *text, GString *out) {
        g_autoptr(Selection) selection = fixture_select(fixture, text);
        g_autoptr(Counters) counters = NULL;

        assert_ok(fixture, query_counters(fixture->store, selection, &counters, &fixture->error));
        g_string_append_printf(out, "# counters %s\n", text);
        FOREACH_ARRAY (sum, counters->counters, counters->n_counters) {
                describe_labels(out, &sum->labels);
                g_string_append_printf(out, "%s %" PRIu64 " %" PRIu64 " %" PRIi64 " %" PRIi64 " %d\n",
                                       sum->event, sum->raw, sum->value, sum->enabled, sum->running,
                                       sum->estimated);
        }
}

static void describe_frames(Fixture *fixture, const char *text, GString *out) {
        g_autoptr(Selection) selection = fixture_select(fixture, text);
        g_autoptr(Profile) profile = NULL;

        selection->binaries = true;
        assert_ok(fixture, query_profile(fixture->store, selection, 0, &profile, &fixture->error));
        g_string_append_printf(out, "# frames %s\n", text);
        FOREACH_ARRAY (frame, profile->frames, profile->n_frames)
                g_string_append_printf(out, "%s %s %s %s:%u kind %u named %d inlined %d\n", frame->name,
                                       frame->file ?: "-", frame->build_id ?: "-", frame->source ?: "-",
                                       frame->line, frame->kind, frame->named, frame->inlined);
}

static char *describe(Fixture *fixture) {
        /* Summaries alone, rolled-up detail, fresh parts and the journal. */
        static const char *const ranges[] = { "from=now&until=now+1h", "from=now+1h&until=now+2h",
                                              "from=now+2h&until=now+7800", "from=now+7800&until=now+3h" };
        GString *out = g_string_new(NULL);

        FOREACH_ARRAY (range, ranges, G_N_ELEMENTS(ranges)) {
                g_autofree char *by_container = g_strconcat(*range, "&by=container&top=0", NULL);
                g_autofree char *by_thread = g_strconcat(*range, "&by=pid,thread,cpu&event=off-cpu", NULL);
                g_autofree char *by_unit = g_strconcat(*range, "&by=unit&limit=1", NULL);
                g_autofree char *frames =
                        g_strconcat(*range, "&event=off-cpu&lines=true&plumbing=true", NULL);
                g_autofree char *folded = fixture_folded(fixture, *range, 0);
                g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, folded, -1);

                describe_groups(fixture, by_container, out);
                describe_groups(fixture, by_thread, out);
                describe_counters(fixture, *range, out);
                describe_counters(fixture, by_unit, out);
                describe_frames(fixture, frames, out);
                g_string_append_printf(out, "# folded stacks\n%zu bytes, SHA-1 %s\n\n", strlen(folded),
                                       digest);
        }
        return g_string_free(out, false);
}

/* What the generated host never has. */
static void add_rarities(Fixture *fixture, nsec_t time) {
        Frame frames[] = {
                { .name = "schedule", .file = "[kernel]", .kind = FRAME_KERNEL, .named = true },
                { .name = "lib.so+0x40", .file = "/lib.so", .build_id = "ab12" },
                { .name = "wait",
                  .file = "/app",
                  .source = "wait.h",
                  .line = 3,
                  .named = true,
                  .inlined = true },
                { .name = "handle",
                  .source = "app.py",
                  .line = 70000,
                  .kind = FRAME_MANAGED,
                  .named = true },
                { .name = "eval", .file = "/app", .kind = FRAME_PLUMBING, .named = true },
        };
        const Frame *stack[G_N_ELEMENTS(frames)];
        TaskLabels task = { 0,          41,     1,
                            ID_UNKNOWN, AT(-5), "äpp",
                            "io",       "/app", { [NAMESPACE_PID] = { 4, 77, AT(-6) } } };
        CgroupLabels pod = { 0,       { 30, 9 }, "/pods/p/c", "c.scope", "app", "c1",      "/pods/p/c",
                             "app:1", "i1",      "app-x",     "shop",    "app", "shop/app" };
        unsigned event = store_add_event(fixture->store, "off-cpu", "nanoseconds");

        for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
                frame_seal(&frames[i]);
                stack[i] = &frames[i];
        }
        task_labels_seal(&task);
        cgroup_labels_seal(&pod);

        for (uint64_t i = 1; i <= 3; i++)
                store_add_sample(fixture->store, &(Sample){ time, event, 300, i * 7000000001, &task, &pod,
                                                            stack, G_N_ELEMENTS(stack), true, i == 3 });
        store_add_coverage(fixture->store, event, time, time + NSEC_PER_SEC);
        store_add_lost(fixture->store, event, time, 9);
        store_add_counter(fixture->store,
                          &(CounterReading){ time, "cycles", NULL, 0, 1000, 4000, 800, 200 });
}

static void write_sample(Fixture *fixture, const char *version) {
        g_autoptr(Generator) generator = generator_new(
                (HostModel){ .seed = 1, .n_cpus = 1, .busy_cpus = 1, .frequency = 2, .n_containers = 2 });
        g_autofree char *path = fixture_path(fixture, DATABASE_FILE), *stored = sample_path(version, "db");
        g_autofree char *answers = sample_path(version, "txt");
        g_auto(Database) database = {};

        fixture_open(fixture);
        FOREACH_ARRAY (start, ((const int[]){ 60, 3660, 7260, 7860 }), 4) {
                generator_feed(generator, fixture->store, AT(*start), AT(*start + 40));
                add_rarities(fixture, AT(*start + 20));
                store_settle(fixture->store);
        }
        fixture_close(fixture);

        /* As the size limit would. */
        assert_int_equal(database_open_writer(&database, path), 0);
        assert_int_equal(database_run(&database, "DELETE FROM parts WHERE layer = ? AND since < ?",
                                      NUMBERS(LAYER_DETAIL, AT(3600) / NSEC_PER_SEC), NULL, NULL),
                         0);
        assert_int_equal(database_run(&database,
                                      "DELETE FROM blocks WHERE id >> 32 NOT IN (SELECT id FROM parts)",
                                      NULL, NULL, NULL),
                         0);
        database_close(&database);
        copy_file(path, stored);

        fixture_open(fixture);
        g_autofree char *text = describe(fixture);
        assert_true(g_file_set_contents(answers, text, -1, NULL));
}

static void test_every_format_opens(void **state) {
        Fixture *fixture = *state;

        for (unsigned number = 1; number <= DATABASE_VERSION; number++) {
                g_autofree char *version = g_strdup_printf("%u", number),
                                *answers = sample_path(version, "txt");
                g_autofree char *expected = NULL;

                assert_true(g_file_get_contents(answers, &expected, NULL, NULL));
                install_sample(fixture, version);
                fixture_open(fixture);

                g_autofree char *text = describe(fixture);
                assert_string_equal(text, expected);
                fixture_close(fixture);
        }
}

/* Gives the bytes to every decoder, and uses what each accepts as a query would. Returns how many did. */
static unsigned decode_as_anything(Span bytes) {
        g_auto(PartReader) reader = {};
        g_auto(Directory) directory = {};
        g_auto(HeadView) view = {};
        unsigned accepted = 0;

        if (sample_block_decode(&reader.decoder, bytes, 1000, &reader.samples) >= 0) {
                accepted++;
                VECTOR_FOREACH (row, &reader.samples.rows)
                        assert_true(row->stack < 1000 && row->task < reader.samples.tasks.n);
        }
        if (tree_block_decode(&reader.decoder, bytes, &reader.tree) >= 0) {
                accepted++;
                for (size_t i = 1; i < reader.tree.nodes.n; i++)
                        assert_true(reader.tree.nodes.items[i].parent < i &&
                                    reader.tree.nodes.items[i].location < reader.tree.locations.n);
        }
        return accepted + (cell_block_decode(&reader.decoder, bytes, CELL_COUNTER, &reader.cells) >= 0) +
               (directory_decode(&reader.decoder, bytes, &directory) >= 0) +
               (journal_decode(&reader.decoder, bytes, 1, &view) >= 0);
}

static void test_decoders_survive_mutations(void **state) {
        Fixture *fixture = *state;
        g_autofree char *path = fixture_path(fixture, DATABASE_FILE);
        g_autoptr(GRand) random = g_rand_new_with_seed(3);
        g_auto(Database) database = {};
        sqlite3_stmt *row = NULL;
        unsigned n_blocks = 0;

        install_sample(fixture, G_STRINGIFY(DATABASE_VERSION));
        assert_int_equal(database_open_reader(&database, path), 0);
        for (int r = database_run(&database,
                                  "SELECT data FROM (SELECT data FROM journal ORDER BY id LIMIT 1) UNION "
                                  "ALL SELECT data FROM blocks",
                                  NULL, NULL, &row);
             r > 0; r = database_next(&database, row), n_blocks++) {
                Span block = database_blob(row, 0);

                assert_true(checksum_strip(&block));
                assert_true(decode_as_anything(block) > 0);
                for (unsigned round = 0; round < 30; round++) {
                        size_t size = round % 4 ? block.size :
                                                  (size_t) g_rand_int_range(random, 1, block.size + 1);
                        g_autofree uint8_t *mutant = g_memdup2(block.data, size);

                        mutant[g_rand_int_range(random, 0, size)] = g_rand_int(random);
                        decode_as_anything((Span){ mutant, size });
                }
        }
        assert_true(n_blocks > 50);
}

int main(int argc, char *argv[]) {
        const struct CMUnitTest tests[] = {
                FIXTURE_TEST(test_every_format_opens),
                FIXTURE_TEST(test_decoders_survive_mutations),
        };
        void *fixture;

        if (argc != 3 || !g_str_equal(argv[1], "write"))
                return cmocka_run_group_tests(tests, NULL, NULL);

        if (fixture_setup(&fixture) < 0)
                return 1;
        write_sample(fixture, argv[2]);
        return fixture_teardown(&fixture) < 0;
}
