/* Queries over a few samples whose answers are plain to see. Each test runs on memory, and again on history.
 */
#include "tests/unit/store/fixture.h"

static bool from_history;

static const CgroupLabels web = {
        .id = { 30, 11 },
        .path = "/a/web",
        .container = "web",
        .container_id = "1111",
        .container_path = "/a/web",
        .image = "nginx",
        .service_name = "front",
};

static Fixture *begin(void **state) {
        Fixture *fixture = *state;

        fixture->config->history = from_history;
        fixture_open(fixture);
        store_add_coverage(fixture->store, EVENT_CPU, AT(0), AT(10));
        return fixture;
}

static void finish(Fixture *fixture) {
        store_publish(fixture->store);
        if (from_history) {
                fixture_skip_to(fixture, AT(3 * 3600));
                fixture_open(fixture);
        }
}

static CgroupLabels below(CgroupLabels cgroup, const char *path) {
        cgroup.path = path;
        cgroup.id.inode++;
        cgroup_labels_seal(&cgroup);
        return cgroup;
}

static void assert_folded(Fixture *fixture, const char *text, size_t max_nodes, const char *expected) {
        g_autofree char *folded = fixture_folded(fixture, text, max_nodes);

        assert_string_equal(folded, expected);
}

static void test_groups(void **state) {
        Fixture *fixture = begin(state);
        TaskLabels nginx = { .pid = 7, .comm = "nginx" };

        fixture_add(fixture, (Samples){ 3, .stack = "main;walk;walk", .task = nginx, .cgroup = web });
        fixture_add(fixture, (Samples){ 2, .stack = "main;walk;leaf", .task = nginx,
                                        .cgroup = below(web, "/a/web/x") });
        fixture_add(fixture,
                    (Samples){ 1, .stack = "main", .task = { .pid = 8, .comm = "sh" }, .cgroup = web });
        fixture_add(fixture, (Samples){ 2, .task = { .pid = 2, .comm = "kworker" } });
        fixture_add(fixture, (Samples){ 1, .cgroup = { .path = "/a/webby", .service_name = "other" } });
        store_add_lost(fixture->store, EVENT_CPU, AT(1), 4);
        finish(fixture);

        g_autoptr(Groups) groups = fixture_groups(fixture, "from=now&until=now+60&by=container&top=2");
        assert_int_equal(groups->extent.covered, 10 * NSEC_PER_SEC);
        assert_int_equal(groups->extent.lost, 4);
        assert_null(groups->extent.notice);
        assert_int_equal(groups->n_groups, 2);
        assert_int_equal(groups->groups[1].amount.samples, 3);
        assert_int_equal(groups->groups[1].labels.n_items, 0);

        const Group *group = &groups->groups[0];
        assert_int_equal(group->amount.value, 6 * SAMPLE_PERIOD);
        assert_string_equal(label_set_get(&group->labels, "image"), "nginx");
        assert_null(label_set_get(&group->labels, "cgroup"));
        assert_int_equal(group->n_functions, 2);
        assert_string_equal(group->functions[0].frame->name, "walk");
        assert_int_equal(group->functions[0].self.samples, 3);
        assert_int_equal(group->functions[0].total.samples, 5);
        assert_string_equal(group->processes[0].task->comm, "nginx");
        assert_int_equal(group->processes[0].amount.samples, 5);

        g_autoptr(Groups) limited = fixture_groups(fixture, "limit=1");
        assert_int_equal(limited->groups[0].labels.items[0].id.inode, 11);
        assert_int_equal(limited->n_other, 3);
        assert_int_equal(limited->other.samples, 5);

        assert_int_equal(fixture_extent(fixture, "cgroup=/a/web/").total.samples, 6);
        assert_int_equal(fixture_extent(fixture, "cgroup=/").total.samples, 9);
        assert_int_equal(fixture_extent(fixture, "cgroup=30:12").total.samples, 2);
        assert_int_equal(fixture_extent(fixture, "match={cgroup=\"/a/web\"}").total.samples, 4);
        assert_int_equal(fixture_extent(fixture, "match={comm=~\"ngin|sh\"}").total.samples, 1);
        assert_int_equal(fixture_extent(fixture, "match={container!=\"web\"}").total.samples, 3);
        assert_int_equal(fixture_extent(fixture, "service_name=kworker").total.samples, 2);
        assert_int_equal(fixture_extent(fixture, "pid=007").total.samples, 5);
        assert_int_equal(fixture_extent(fixture, "host=elsewhere").total.samples, 0);
}

static void test_reused_numbers_stay_apart(void **state) {
        Fixture *fixture = begin(state);

        for (unsigned i = 1; i <= 2; i++)
                fixture_add(fixture,
                            (Samples){ i, .task = { .pid = 7,
                                                    .started = AT(i),
                                                    .comm = "job",
                                                    .namespaces[NAMESPACE_PID] = { 4, 99, AT(i) } } });
        fixture_add(fixture, (Samples){ .task = { .pid = 7,
                                                  .started = AT(2),
                                                  .comm = "sh",
                                                  .namespaces[NAMESPACE_PID] = { 4, 99, AT(2) } } });
        finish(fixture);

        FOREACH_ARRAY (text, ((const char *[]){ "by=pid", "by=pidns&pidns=4:99" }), 2) {
                g_autoptr(Groups) groups = fixture_groups(fixture, *text);

                assert_int_equal(groups->n_groups, 2);
                assert_int_equal(groups->groups[0].amount.samples, 3);
                assert_int_equal(groups->groups[0].labels.started, AT(2));
                assert_int_equal(groups->groups[1].labels.started, AT(1));
                assert_string_equal(label_set_get(&groups->groups[0].labels, "pidns"), "4:99");
                assert_string_equal(groups->groups[0].processes[0].task->comm, "job");
        }
}

static void test_profile(void **state) {
        Fixture *fixture = begin(state);

        fixture_add(fixture, (Samples){ 4, .stack = "main;~eval;f:1", .task.comm = "a" });
        fixture_add(fixture,
                    (Samples){ 2, .stack = "main;~eval;f:2", .file = "/bin/other", .task.comm = "b" });
        fixture_add(fixture, (Samples){ 1, .stack = "main;g;h", .task.comm = "c" });
        fixture_add(fixture, (Samples){ 1, .stack = "h", .truncated = true, .task.comm = "c" });
        fixture_add(fixture, (Samples){ 1, .task.comm = "d" });
        finish(fixture);

        assert_folded(fixture, "", 0, " 1\n[truncated];h 1\nmain;f 6\nmain;g;h 1\n");
        assert_folded(fixture, "", 3, " 2\nmain 1\nmain;f 6\n");
        assert_folded(fixture, "focus=^h$", 0, "[truncated];h 1\nmain;g;h 1\n");
        assert_folded(fixture, "focus=f&lines=true&plumbing=true", 0, "main;eval;f:1 4\nmain;eval;f:2 2\n");
        assert_folded(fixture, "by=comm", 0, " 1\n[truncated];h 1\nmain;f 2\nmain;f 4\nmain;g;h 1\n");
        assert_folded(fixture, "by=comm&limit=1", 0,
                      " 1\n[truncated];h 1\nmain;f 2\nmain;f 4\nmain;g;h 1\n");
        assert_folded(fixture, "comm=nobody", 0, "");

        g_autoptr(Selection) selection = fixture_select(fixture, "by=comm&limit=1");
        g_autoptr(Profile) profile = NULL;
        assert_ok(fixture, query_profile(fixture->store, selection, 0, &profile, &fixture->error));
        assert_int_equal(profile->n_groups, 2);
        assert_string_equal(label_set_get(&profile->groups[0], "comm"), "a");

        g_autoptr(GString) outline = g_string_new(NULL);
        FOREACH_ARRAY (node, profile->nodes, profile->n_nodes)
                g_string_append_printf(outline, "%u%s=%u ", node->level,
                                       node->level ? profile->frames[node->frame].name : "",
                                       (unsigned) node->total_samples);
        assert_string_equal(outline->str,
                            "0=4 1main=4 2f=4 0=5 1[truncated]=1 2h=1 1main=3 2f=2 2g=1 3h=1 ");
}

static void test_deepest_stack_and_longest_name(void **state) {
        Fixture *fixture = begin(state);
        g_autoptr(GString) stack = g_string_new("lost"), name = g_string_new(NULL);

        for (unsigned i = 0; i < STACK_DEPTH_MAX; i++)
                g_string_append_printf(stack, ";f%u", i % 100);
        for (unsigned i = 0; i < 5000; i++)
                g_string_append(name, "é");
        fixture_add(fixture, (Samples){ .stack = stack->str, .task.pid = 1 });
        fixture_add(fixture, (Samples){ .stack = name->str, .task.pid = 2 });
        finish(fixture);

        g_autofree char *deep = g_strconcat("[truncated]", stack->str + strlen("lost"), " 1\n", NULL);
        assert_folded(fixture, "pid=1", 0, deep);
        assert_folded(fixture, "pid=2", 0, g_string_append(g_string_truncate(name, 4092), "… 1\n")->str);
}

static void test_totals_only(void **state) {
        Fixture *fixture = begin(state);
        g_autoptr(Groups) groups = NULL;

        fixture_add(fixture, (Samples){ .stack = "secret" });
        finish(fixture);

        g_autoptr(Selection) plain = fixture_select(fixture, ""),
                             focused = fixture_select(fixture, "focus=s");
        plain->totals_only = focused->totals_only = true;
        assert_ok(fixture, query_groups(fixture->store, plain, &groups, &fixture->error));
        assert_int_equal(groups->groups[0].n_functions, 0);
        assert_int_equal(groups->groups[0].n_processes, 1);
        assert_int_equal(query_profile(fixture->store, plain, 0, NULL, NULL), -EACCES);
        assert_int_equal(query_diff(fixture->store, plain, plain, 0, NULL, NULL), -EACCES);
        assert_int_equal(query_groups(fixture->store, focused, NULL, NULL), -EACCES);
        assert_int_equal(query_series(fixture->store, focused, 0, NULL, NULL), -EACCES);
        assert_int_equal(query_label_values(fixture->store, focused, "comm", NULL, NULL), -EACCES);
}

static void test_series_shows_gaps(void **state) {
        Fixture *fixture = begin(state);

        store_add_coverage(fixture->store, EVENT_CPU, AT(20), AT(35));
        fixture_add(fixture, (Samples){ 3, AT(1), "main;f", .cgroup = web });
        fixture_add(fixture, (Samples){ 2, AT(31), "main;g", .cgroup = web });
        fixture_add(fixture, (Samples){ 1, AT(32), "f" });
        finish(fixture);

        g_autoptr(Series) series = fixture_series(fixture, "from=now&until=now+40&limit=1", 10);
        assert_int_equal(series->n_points, 4);
        assert_memory_equal(series->covered,
                            ((nsec_t[]){ 10 * NSEC_PER_SEC, 0, 10 * NSEC_PER_SEC, 5 * NSEC_PER_SEC }), 32);
        assert_memory_equal(series->lines[0].samples, ((uint64_t[]){ 3, 0, 0, 2 }), 32);
        assert_memory_equal(series->other.samples, ((uint64_t[]){ 0, 0, 0, 1 }), 32);

        g_autoptr(Series) focused = fixture_series(fixture, "from=now&until=now+40&by=&focus=f", 10);
        assert_int_equal(focused->n_lines, 1);
        assert_memory_equal(focused->lines[0].samples, ((uint64_t[]){ 3, 0, 0, 1 }), 32);

        g_autoptr(Selection) year = fixture_select(fixture, "from=-365d");
        assert_int_equal(query_series(fixture->store, year, NSEC_PER_MINUTE, NULL, &fixture->error), -E2BIG);
}

static void test_diff(void **state) {
        Fixture *fixture = begin(state);
        g_autoptr(Selection) selection = NULL, base = NULL;
        g_autoptr(Diff) diff = NULL;

        /* The second side is twice as long, and a new build. */
        store_add_coverage(fixture->store, EVENT_CPU, AT(10), AT(30));
        fixture_add(fixture, (Samples){ 300, AT(1), "main;steady" });
        fixture_add(fixture, (Samples){ 100, AT(1), "main;grown;grown" });
        fixture_add(fixture, (Samples){ 610, AT(11), "main;steady", "/bin/new" });
        fixture_add(fixture, (Samples){ 800, AT(11), "main;grown;grown", "/bin/new" });
        finish(fixture);

        assert_ok(fixture, fixture_parse(fixture, "from=now+10&until=now+30&base_from=now&base_until=now+10",
                                         &selection, &base));
        assert_ok(fixture, query_diff(fixture->store, selection, base, 0, &diff, &fixture->error));
        assert_int_equal(diff->n_functions, 3);

        const FunctionChange *grown = &diff->functions[0], *steady = &diff->functions[1],
                             *root = &diff->functions[2];
        assert_string_equal(grown->frame->name, "grown");
        assert_float_equal(grown->self.base_rate, 0.1, 1e-6);
        assert_float_equal(grown->self.rate, 0.4, 1e-6);
        assert_float_equal(grown->self.base_share, 0.25, 1e-6);
        assert_int_equal(grown->total.now.samples, 800);
        assert_false(grown->self.rate_is_noise);
        assert_true(steady->self.rate_is_noise);
        assert_false(steady->self.share_is_noise);
        assert_int_equal(root->total.base.samples, 400);
        assert_int_equal(root->total.now.samples, 1410);
        assert_true(root->total.share_is_noise);

        assert_int_equal(diff->stacks[0].n_frames, 3);
        assert_string_equal(diff->stacks[0].frames[0]->name, "main");
        assert_int_equal(diff->base_nodes[0].total_samples, 400);
        assert_int_equal(diff->nodes[0].total_samples, 1410);
}

static void add_readings(Fixture *fixture) {
        CgroupLabels own = below(web, web.path), inner = below(web, "/a/web/x");

        for (unsigned i = 1; i <= 2; i++) {
                store_add_counter(fixture->store,
                                  &(CounterReading){ AT(i), "cycles", NULL, 1, 10, 20, 100, 50 });
                store_add_counter(fixture->store,
                                  &(CounterReading){ AT(i), "cycles", NULL, 0, 5, 5, 100, 100 });
                store_add_counter(fixture->store,
                                  &(CounterReading){ AT(i), "cycles", &own, 0, 3, 3, 9, 9, true });
                store_add_counter(fixture->store,
                                  &(CounterReading){ AT(i), "cycles", &inner, 0, 4, 4, 9, 9 });
                store_add_usage(fixture->store, &(CgroupUsage){ AT(i), &own, 500 * i, 7, -1 });
                store_add_usage(fixture->store, &(CgroupUsage){ AT(i), &inner, 0, 1, 1 });
        }
        fixture_add(fixture, (Samples){ 2, .cgroup = inner });
}

static void test_counters_and_throttling(void **state) {
        Fixture *fixture = begin(state);
        g_autoptr(Counters) by_cpu = NULL, by_container = NULL;

        add_readings(fixture);
        finish(fixture);

        g_autoptr(Selection) cpus = fixture_select(fixture, ""),
                             containers = fixture_select(fixture, "by=container");
        assert_ok(fixture, query_counters(fixture->store, cpus, &by_cpu, &fixture->error));
        assert_int_equal(by_cpu->n_counters, 2);
        assert_string_equal(label_set_get(&by_cpu->counters[1].labels, "cpu"), "1");
        assert_int_equal(by_cpu->counters[1].raw, 20);
        assert_int_equal(by_cpu->counters[1].value, 40);
        assert_int_equal(by_cpu->counters[1].running, 100);

        assert_ok(fixture, query_counters(fixture->store, containers, &by_container, &fixture->error));
        assert_int_equal(by_container->n_counters, 1);
        assert_int_equal(by_container->counters[0].value, 14);
        assert_true(by_container->counters[0].estimated);

        g_autoptr(Selection) mixed = fixture_select(fixture, "by=cpu&container=web");
        assert_int_equal(query_counters(fixture->store, mixed, NULL, NULL), -EINVAL);

        g_autoptr(Groups) groups = fixture_groups(fixture, "by=container");
        assert_memory_equal(&groups->groups[0].restraint, (&(Restraint){ 1000, 14, -1 }), sizeof(Restraint));
}

static void test_events_and_labels(void **state) {
        Fixture *fixture = *state;
        g_auto(GStrv) values = NULL;

        g_strfreev(fixture->config->labels);
        fixture->config->labels = g_strsplit("region=eu", ",", 0);
        begin(state);
        fixture_add(fixture, (Samples){ 2, .stack = "f", .task.comm = "b" });
        fixture_add(fixture, (Samples){ 1, .stack = "f", .task.comm = "a" });
        fixture_add(fixture, (Samples){ 5, .stack = "g",
                                        .event = store_add_event(fixture->store, "faults", "count") });
        finish(fixture);

        assert_folded(fixture, "region=eu", 0, "f 3\n");
        assert_folded(fixture, "event=faults", 0, "g 5\n");

        g_autoptr(GArray) events = query_events(fixture->store);
        assert_int_equal(events->len, 2);
        assert_string_equal(g_array_index(events, EventInfo, 1).unit, "count");

        g_autoptr(Selection) all = fixture_select(fixture, ""),
                             unknown = fixture_select(fixture, "event=fault");
        assert_int_equal(query_groups(fixture->store, unknown, NULL, &fixture->error), -EINVAL);
        assert_contains(fixture->error.message, "cpu, faults");
        assert_ok(fixture, query_label_values(fixture->store, all, "comm", &values, &fixture->error));
        assert_true(g_strv_equal((const char **) values, (const char *[]){ "a", "b", NULL }));
        assert_int_equal(query_label_values(fixture->store, all, "nope", NULL, NULL), -EINVAL);
        assert_int_equal(query_oldest(fixture->store), EPOCH);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                FIXTURE_TEST(test_groups),
                FIXTURE_TEST(test_reused_numbers_stay_apart),
                FIXTURE_TEST(test_profile),
                FIXTURE_TEST(test_deepest_stack_and_longest_name),
                FIXTURE_TEST(test_totals_only),
                FIXTURE_TEST(test_series_shows_gaps),
                FIXTURE_TEST(test_diff),
                FIXTURE_TEST(test_counters_and_throttling),
                FIXTURE_TEST(test_events_and_labels),
        };
        int failed = cmocka_run_group_tests_name("memory", tests, NULL, NULL);

        from_history = true;
        return failed + cmocka_run_group_tests_name("history", tests, NULL, NULL);
}
