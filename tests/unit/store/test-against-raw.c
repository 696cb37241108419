/* Random queries over the store, held against the same queries worked out from a plain list of the samples.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/unit/store/fixture.h"

#define HOST ((HostModel){ .seed = 7, .n_cpus = 3, .busy_cpus = 0.2, .frequency = 49, .n_containers = 9 })

enum {
        CONTAINER,
        CGROUP,
        IMAGE,
        SERVICE_NAME,
        COMM,
        UID,
        NETNS,
        THREAD,
        PID,
        CPU,
        N_LABELS
};

static const char *const label_names[N_LABELS] = { "container", "cgroup", "image",  "service_name", "comm",
                                                   "uid",       "netns",  "thread", "pid",          "cpu" };

/* Its strings are interned. */
typedef struct Raw {
        nsec_t time, started;
        const char *labels[N_LABELS]; /* "" if absent */
        const char *stack;            /* outer;inner */
        const char *leaf;
        bool in_kernel;
} Raw;

typedef struct World {
        Fixture *fixture;
        Generator *generator;
        GRand *random;
        GArray *samples;  /* of Raw */
        GArray *counters; /* of CounterReading */
        GArray *runs;     /* of nsec_t: from, until, from… */
} World;

typedef struct Question {
        char *text;
        int by[2];
        int filter; /* a label, or -1 */
        const char *value;
        bool negated;
        const char *focus;
} Question;

static const char *intern(const char *text) {
        static GStringChunk *strings;

        strings = strings ?: g_string_chunk_new(MIB);
        return g_string_chunk_insert_const(strings, text);
}

static const char *intern_number(uint64_t number) {
        g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, number);

        return intern(text);
}

static void record_sample(void *userdata, const Sample *sample) {
        const CgroupLabels *cgroup = sample->cgroup;
        const TaskLabels *task = sample->task;
        g_autoptr(GString) stack = g_string_new(sample->truncated ? "[truncated];" : "");
        g_autofree char *netns =
                g_strconcat("4:", intern_number(task->namespaces[NAMESPACE_NET].inode), NULL);

        for (size_t i = sample->n_frames; i > 0; i--)
                g_string_append(g_string_append(stack, sample->frames[i - 1]->name), i > 1 ? ";" : "");

        Raw raw = {
                sample->time,
                task->started,
                { cgroup->container, cgroup->path, cgroup->image, cgroup->service_name ?: task->comm,
                  task->comm, intern_number(task->uid), netns, task->thread, intern_number(task->pid),
                  intern_number(sample->cpu) },
                intern(stack->str),
                intern(sample->frames[0]->name),
                sample->in_kernel,
        };
        FOREACH_ARRAY (label, raw.labels, N_LABELS)
                *label = intern(*label ?: "");
        g_array_append_val(((World *) userdata)->samples, raw);
}

static void record_counter(void *userdata, const CounterReading *reading) {
        g_array_append_vals(((World *) userdata)->counters, reading, 1);
}

static void world_init(World *world, Fixture *fixture, HostModel model) {
        *world = (World){
                fixture,
                generator_new(model),
                g_rand_new_with_seed(model.seed),
                g_array_new(false, false, sizeof(Raw)),
                g_array_new(false, false, sizeof(CounterReading)),
                g_array_new(false, false, sizeof(nsec_t)),
        };
        generator_observe(world->generator, (Observer){ record_sample, record_counter, .userdata = world });
        fixture_open(fixture);
}

static void world_clear(World *world) {
        generator_free(world->generator);
        g_rand_free(world->random);
        g_array_unref(world->samples);
        g_array_unref(world->counters);
        g_array_unref(world->runs);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(World, world_clear)

#define FOREACH_RAW(raw, world) FOREACH_ARRAY (raw, (Raw *) (world)->samples->data, (world)->samples->len)

static void run(World *world, unsigned from, unsigned until) {
        generator_feed(world->generator, world->fixture->store, AT(from), AT(until));
        g_array_append_vals(world->runs, (nsec_t[]){ AT(from), AT(until) }, 2);
}

static int pick(World *world, int n) {
        return g_rand_int_range(world->random, 0, n);
}

static Question ask(World *world, int n_labels, bool with_focus) {
        const Raw *raw = &g_array_index(world->samples, Raw, pick(world, world->samples->len));
        Question question = { .by = { pick(world, n_labels), pick(world, n_labels) },
                              .filter = pick(world, n_labels + 3) - 3 };
        GString *text = g_string_new(NULL);
        int reach = 1 << pick(world, 15), middle = (raw->time - EPOCH) / NSEC_PER_SEC;

        g_string_printf(text, "from=%" G_GINT64_FORMAT "&until=%" G_GINT64_FORMAT "&limit=100000&by=%s,%s",
                        AT(middle - pick(world, reach)) / NSEC_PER_SEC,
                        AT(middle + 1 + pick(world, reach)) / NSEC_PER_SEC, label_names[question.by[0]],
                        label_names[question.by[1]]);
        if (question.filter >= 0) {
                question.value = raw->labels[question.filter];
                question.negated = pick(world, 4) == 0;
                g_string_append_printf(text, "&match={%s%s\"%s\"}", label_names[question.filter],
                                       question.negated ? "!=" : "=", question.value);
        }
        if (with_focus && pick(world, 4) == 0) {
                question.focus = raw->leaf;
                g_string_append_printf(text, "&focus=^%s$", raw->leaf);
        }
        question.text = g_string_free(text, false);
        return question;
}

static void question_clear(Question *question) {
        g_free(question->text);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Question, question_clear)

static bool calls(const Raw *raw, const char *function) {
        size_t length = strlen(function);

        for (const char *at = raw->stack; (at = strstr(at, function)); at++)
                if ((at == raw->stack || at[-1] == ';') && (at[length] == '\0' || at[length] == ';'))
                        return true;
        return false;
}

static bool selects(const Question *question, const Extent *extent, const Raw *raw) {
        return raw->time >= extent->from && raw->time < extent->until &&
               (question->filter < 0 ||
                (raw->labels[question->filter] == question->value) != question->negated) &&
               (!question->focus || calls(raw, question->focus));
}

static char *raw_key(const Question *question, const Raw *raw) {
        bool by_pid = question->by[0] == PID || question->by[1] == PID;

        return g_strdup_printf("%s|%s|%" G_GINT64_FORMAT, raw->labels[question->by[0]],
                               raw->labels[question->by[1]], by_pid ? raw->started : 0);
}

static char *group_key(const Question *question, const LabelSet *labels) {
        return g_strdup_printf("%s|%s|%" G_GINT64_FORMAT,
                               label_set_get(labels, label_names[question->by[0]]) ?: "",
                               label_set_get(labels, label_names[question->by[1]]) ?: "", labels->started);
}

/* Key → the selected samples. */
static GHashTable *group_raw(World *world, const Question *question, const Extent *extent) {
        GHashTable *groups =
                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_ptr_array_unref);

        FOREACH_RAW (raw, world)
                if (selects(question, extent, raw)) {
                        g_autofree char *key = raw_key(question, raw);

                        if (!g_hash_table_contains(groups, key))
                                g_hash_table_insert(groups, g_strdup(key), g_ptr_array_new());
                        g_ptr_array_add(g_hash_table_lookup(groups, key), raw);
                }
        return groups;
}

#define check(question, condition)                                                                          \
        do {                                                                                                \
                if (!(condition))                                                                           \
                        fail_msg("%s: not %s", (question)->text, #condition);                               \
        } while (0)

static nsec_t covered(World *world, nsec_t from, nsec_t until) {
        const nsec_t *runs = (nsec_t *) world->runs->data;
        nsec_t sum = 0;

        for (size_t i = 0; i < world->runs->len; i += 2)
                sum += MAX(MIN(runs[i + 1], until) - MAX(runs[i], from), 0);
        return sum;
}

static void check_extent(World *world, const Question *question, const Extent *extent, nsec_t resolution) {
        g_autoptr(Selection) asked = fixture_select(world->fixture, question->text);

        check(question, extent->resolution <= resolution);
        check(question, extent->from <= asked->from && extent->from > asked->from - resolution);
        check(question, extent->until >= asked->until && extent->until < asked->until + resolution);
        check(question, extent->covered == covered(world, extent->from, extent->until));
}

static void check_tops(const Question *question, const Group *group, const GPtrArray *samples) {
        FOREACH_ARRAY (share, group->functions, group->n_functions) {
                uint64_t self = 0, total = 0;

                FOREACH_POINTER (Raw, raw, samples) {
                        self += g_str_equal(raw->leaf, share->frame->name);
                        total += calls(raw, share->frame->name);
                }
                /* Every program has a main of its own. */
                check(question, g_str_equal(share->frame->name, "main") ||
                                        (share->self.samples == self && share->total.samples == total));
        }
        FOREACH_ARRAY (share, group->processes, group->n_processes) {
                const char *pid = intern_number(share->task->pid);
                uint64_t n = 0;

                FOREACH_POINTER (Raw, raw, samples)
                        n += raw->labels[PID] == pid && raw->started == share->task->started;
                check(question, share->amount.samples == n);
        }
        check(question, group->n_functions > 0 && group->n_processes > 0);
}

static void check_groups(World *world, const Question *question, bool with_tops) {
        g_autofree char *text = g_strconcat(question->text, with_tops ? "&top=2" : "&top=0", NULL);
        g_autoptr(Groups) groups = fixture_groups(world->fixture, text);
        g_autoptr(GHashTable) expected = group_raw(world, question, &groups->extent);

        check_extent(world, question, &groups->extent, 10 * NSEC_PER_SEC);
        check(question, groups->n_groups == g_hash_table_size(expected) && !groups->extent.notice);
        FOREACH_ARRAY (group, groups->groups, groups->n_groups) {
                g_autofree char *key = group_key(question, &group->labels);
                const GPtrArray *samples = g_hash_table_lookup(expected, key);
                uint64_t in_kernel = 0;

                check(question, samples && group->amount.samples == samples->len);
                FOREACH_POINTER (Raw, raw, samples)
                        in_kernel += raw->in_kernel;
                check(question, group->amount.kernel_samples == in_kernel);
                check(question, group->amount.value == samples->len * (uint64_t) (NSEC_PER_SEC / 49));
                if (with_tops)
                        check_tops(question, group, samples);
        }
}

static void check_series(World *world, const Question *question) {
        g_autoptr(GString) text = g_string_new(question->text);
        assert_int_equal(g_string_replace(text, "limit=100000", "limit=20", 1), 1);
        g_autoptr(Series) series = fixture_series(world->fixture, text->str, 3 + pick(world, 600));
        g_autoptr(GHashTable) expected = group_raw(world, question, &series->extent);

        check(question, series->n_lines + series->n_other == g_hash_table_size(expected));
        FOREACH_ARRAY (line, series->lines, series->n_lines) {
                g_autofree char *key = group_key(question, &line->labels);
                g_autofree uint64_t *points = g_new0(uint64_t, series->n_points);
                const GPtrArray *samples = g_hash_table_lookup(expected, key);

                check(question, samples);
                FOREACH_POINTER (Raw, raw, samples)
                        points[(raw->time - series->extent.from) / series->step]++;
                check(question, memcmp(points, line->samples, series->n_points * sizeof(uint64_t)) == 0);
        }
        for (size_t i = 0; i < series->n_points; i++) {
                nsec_t from = series->extent.from + i * series->step;

                check(question,
                      series->covered[i] ==
                              covered(world, from, MIN(from + series->step, series->extent.until)));
        }
}

static void check_stacks(World *world, const Question *question) {
        g_autoptr(Groups) groups = fixture_groups(world->fixture, question->text);
        g_autofree char *folded = fixture_folded(world->fixture, question->text, 0);
        g_autoptr(GHashTable) balance = g_hash_table_new(g_str_hash, g_str_equal);

        for (char *rest = folded, *line; *(line = strsep(&rest, "\n"));) {
                const char *stack = strsep(&line, " ");

                g_hash_table_insert(balance, (void *) stack,
                                    GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(balance, stack)) +
                                                     g_ascii_strtoull(line, NULL, 10)));
        }
        FOREACH_RAW (raw, world)
                if (selects(question, &groups->extent, raw)) {
                        size_t left = GPOINTER_TO_SIZE(g_hash_table_lookup(balance, raw->stack));

                        check(question, left > 0);
                        if (left == 1)
                                g_hash_table_remove(balance, raw->stack);
                        else
                                g_hash_table_insert(balance, (void *) raw->stack,
                                                    GSIZE_TO_POINTER(left - 1));
                }
        check(question, g_hash_table_size(balance) == 0);
}

static void check_counters(World *world, int label) {
        int from = pick(world, 12000);
        g_autofree char *text = g_strdup_printf("from=now+%d&until=now+%d&by=%s", from,
                                                from + 1 + pick(world, 5000), label_names[label]);
        g_autoptr(Selection) selection = fixture_select(world->fixture, text);
        g_autoptr(Counters) counters = NULL;
        uint64_t all = 0, listed = 0;

        assert_ok(world->fixture,
                  query_counters(world->fixture->store, selection, &counters, &world->fixture->error));
        g_autofree CounterSum *sums = g_new0(CounterSum, counters->n_counters);
        FOREACH_ARRAY (reading, (CounterReading *) world->counters->data, world->counters->len) {
                if (reading->time <= counters->extent.from || reading->time > counters->extent.until ||
                    !reading->cgroup != (label == CPU))
                        continue;

                const char *value = label == CPU ? intern_number(reading->cpu) : reading->cgroup->path;
                all += reading->raw;
                for (size_t i = 0; i < counters->n_counters; i++)
                        if (g_str_equal(counters->counters[i].event, reading->event) &&
                            g_str_equal(counters->counters[i].labels.items[0].value, value)) {
                                sums[i].raw += reading->raw;
                                sums[i].running += reading->running;
                        }
        }
        for (size_t i = 0; i < counters->n_counters; i++) {
                assert_int_equal(counters->counters[i].value, sums[i].raw);
                assert_int_equal(counters->counters[i].running, sums[i].running);
                listed += counters->counters[i].raw;
        }
        assert_int_equal(listed, all);
}

static void check_everything(World *world, unsigned n) {
        for (unsigned i = 0; i < n; i++) {
                g_auto(Question) question = ask(world, N_LABELS, true);

                check_groups(world, &question, i % 2);
                check_series(world, &question);
                if (i % 3 == 0)
                        check_stacks(world, &question);
        }
        check_counters(world, CPU);
        check_counters(world, CGROUP);
}

static void test_full_detail(void **state) {
        g_auto(World) world = {};

        world_init(&world, *state, HOST);
        run(&world, 3307, 3500);
        check_everything(&world, 20);

        /* Across an hour's end, a restart, a gap, and a clock that was set back into a rolled-up hour. */
        run(&world, 3500, 4473);
        fixture_open(world.fixture);
        check_everything(&world, 30);
        run(&world, 6911, 8205);
        run(&world, 5000, 5333);
        check_everything(&world, 30);
        run(&world, 8100, 11420);
        store_settle(world.fixture->store);
        check_everything(&world, 60);
}

static void test_without_history(void **state) {
        g_auto(World) world = {};

        ((Fixture *) *state)->config->history = false;
        world_init(&world, *state, HOST);
        run(&world, 3000, 4500);
        check_everything(&world, 40);
}

/* At the size limit an answer may lack samples that lost their labels, but it must own up to them. */
static void test_size_limit(void **state) {
        Fixture *fixture = *state;
        int64_t folds = status_figure("history", "summaries_folded");
        HostModel model = HOST;
        g_auto(World) world = {};
        unsigned n_inexact = 0;

        model.busy_cpus = 0.4;
        fixture->config->max_size = 1536 * KIB;
        world_init(&world, fixture, model);
        run(&world, 0, 5 * 3600 + 700);
        store_settle(fixture->store);
        assert_true(status_figure("history", "summaries_folded") > folds);
        assert_int_equal(query_oldest(fixture->store), EPOCH);

        for (unsigned i = 0; i < 30; i++) {
                g_auto(Question) question = ask(&world, SERVICE_NAME + 1, false);

                check_groups(&world, &question, false);
                check_series(&world, &question);
        }
        check_counters(&world, CGROUP);

        for (unsigned i = 0; i < 60; i++) {
                g_auto(Question) question = ask(&world, N_LABELS, true);
                g_autoptr(Groups) groups = fixture_groups(fixture, question.text);
                const Extent *extent = &groups->extent;
                uint64_t n = 0;

                FOREACH_RAW (raw, &world)
                        n += selects(&question, extent, raw);
                check_extent(&world, &question, extent, NSEC_PER_HOUR);
                check(&question,
                      extent->total.samples <= n && (extent->total.samples == n || extent->notice));
                check(&question, question.focus || extent->total.samples + extent->unattributed >= n);
                n_inexact += extent->total.samples != n;
        }
        assert_true(n_inexact > 0);
}

typedef struct Watcher {
        Store *store;
        Selection *selection;
        atomic_bool stop;
        unsigned n_queries, n_wrong;
} Watcher;

/* Each whole second that is covered has as many samples, so a gap or a double count at the seam would show.
 */
static void *watch(void *userdata) {
        Watcher *watcher = userdata;

        for (uint64_t before = 0; !watcher->stop; watcher->n_queries++) {
                g_autoptr(Groups) groups = NULL;

                if (query_groups(watcher->store, watcher->selection, &groups, NULL) < 0 ||
                    groups->extent.total.samples < before ||
                    groups->extent.total.samples / 10 + 1 <
                            (uint64_t) (groups->extent.covered / NSEC_PER_SEC) ||
                    groups->extent.total.samples / 10 > (uint64_t) (groups->extent.covered / NSEC_PER_SEC))
                        watcher->n_wrong++;
                else
                        before = groups->extent.total.samples;
        }
        return NULL;
}

static void test_queries_while_writing(void **state) {
        Fixture *fixture = *state;
        g_autoptr(Generator) generator = generator_new(
                (HostModel){ 3, .n_cpus = 1, .busy_cpus = 1, .frequency = 10, .n_containers = 3 });
        Watcher watchers[2];
        pthread_t threads[2];

        fixture_open(fixture);
        g_autoptr(Selection) selection = fixture_select(fixture, "top=0");
        for (size_t i = 0; i < 2; i++) {
                watchers[i] = (Watcher){ fixture->store, selection };
                assert_int_equal(pthread_create(&threads[i], NULL, watch, &watchers[i]), 0);
        }

        generator_feed(generator, fixture->store, AT(0), AT(5 * 3600));
        for (size_t i = 0; i < 2; i++) {
                watchers[i].stop = true;
                pthread_join(threads[i], NULL);
        }
        assert_true(watchers[0].n_queries > 0);
        assert_int_equal(watchers[0].n_wrong + watchers[1].n_wrong, 0);
        assert_int_equal(fixture_extent(fixture, "").total.samples, 5 * 3600 * 10);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                FIXTURE_TEST(test_full_detail),
                FIXTURE_TEST(test_without_history),
                FIXTURE_TEST(test_size_limit),
                FIXTURE_TEST(test_queries_while_writing),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
