/* Samples can reach the store late, so a total has two parts: what is settled, which is read once and added
 * up, and the recent tail, which is read afresh each time. */
#include "daemon/api/metrics/totals.h"
#include "daemon/api/metrics/exposition.h"

#define SETTLE_TIME (12 * NSEC_PER_SEC)
/* History keeps totals in steps of this length, so ranges that end on them never overlap. */
#define GRAIN (10 * NSEC_PER_SEC)
#define FIRST_UPDATE_MAX NSEC_PER_HOUR

typedef enum Family {
        FAMILY_CPU,
        FAMILY_KERNEL_CPU,
        FAMILY_THROTTLED,
        FAMILY_PRESSURE,
        FAMILY_LIMIT,
        FAMILY_CGROUP_EVENTS,
        FAMILY_CPU_EVENTS,
        FAMILY_SAMPLED_EVENTS,
        FAMILY_SAMPLED_TIME,
        FAMILY_COUNT,
} Family;

static const struct {
        const char *name;
        double divisor;
        const char *help;
} families[FAMILY_COUNT] = {
        [FAMILY_CPU] = { "cpu_seconds_total", 1e9, "Sampled CPU time of a cgroup, without those below it." },
        [FAMILY_KERNEL_CPU] = { "kernel_cpu_seconds_total", 1e9,
                                "The part of it that was spent in the kernel." },
        [FAMILY_THROTTLED] = { "throttled_seconds_total", 1e9,
                               "Time for which its CPU limit held a cgroup back." },
        [FAMILY_PRESSURE] = { "pressure_seconds_total", 1e9,
                              "Time for which a cgroup's tasks waited for a CPU." },
        [FAMILY_LIMIT] = { "limit_cores", 1e3, "The tightest CPU limit of a cgroup and those above it." },
        [FAMILY_CGROUP_EVENTS] = { "cgroup_events_total", 1,
                                   "A perf counter by cgroup; estimated unless the config names the "
                                   "cgroup." },
        [FAMILY_CPU_EVENTS] = { "cpu_events_total", 1, "A perf counter by CPU, scaled for multiplexing." },
        [FAMILY_SAMPLED_EVENTS] = { "sampled_events_total", 1,
                                    "The weight of the samples of a probe or another event." },
        [FAMILY_SAMPLED_TIME] = { "sampled_seconds_total", 1e9,
                                  "The same for events that are measured in time." },
};

/* The cgroup or the event that some series are about. They expire with it. */
typedef struct Subject {
        char *cgroup;
        nsec_t last_active;
        bool expired;
} Subject;

typedef struct Tally {
        Subject *subject;
        uint64_t settled, tail;
        uint64_t shown; /* never falls */
} Tally;

struct Totals {
        Store *store;
        nsec_t settled_until;
        bool updated;
        Subject host;                 /* never expires */
        GHashTable *subjects;         /* labels → Subject */
        GTree *tallies[FAMILY_COUNT]; /* labels → Tally */
};

/* All that the store says of one range. It is read whole before any of it is counted. */
typedef struct Reading {
        Groups *cgroups;
        Counters *by_cgroup, *by_cpu;
        GPtrArray *events; /* of Groups */
} Reading;

typedef struct Posting {
        Totals *totals;
        nsec_t now;
        bool settled;
} Posting;

static void subject_free(void *p) {
        g_free(((Subject *) p)->cgroup);
        g_free(p);
}

static int text_compare(const void *a, const void *b, void *userdata) {
        return strcmp(a, b);
}

Totals *totals_new(Store *store, nsec_t now) {
        Totals *totals = g_new(Totals, 1);

        *totals =
                (Totals){ store, now - now % NSEC_PER_SEC,
                          .subjects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, subject_free) };
        FOREACH_ARRAY (tree, totals->tallies, FAMILY_COUNT)
                *tree = g_tree_new_full(text_compare, NULL, g_free, g_free);
        return totals;
}

void totals_free(Totals *totals) {
        FOREACH_ARRAY (tree, totals->tallies, FAMILY_COUNT)
                g_tree_unref(*tree);
        g_hash_table_unref(totals->subjects);
        g_free(totals);
}

static void reading_clear(Reading *reading) {
        g_clear_pointer(&reading->cgroups, groups_free);
        g_clear_pointer(&reading->by_cgroup, counters_free);
        g_clear_pointer(&reading->by_cpu, counters_free);
        g_clear_pointer(&reading->events, g_ptr_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

static int reading_take(Reading *reading, Store *store, nsec_t from, nsec_t until, Error *error) {
        g_autoptr(GArray) events = query_events(store);
        g_autoptr(Selection) defaults = NULL;

        int r = selection_parse(store, NULL, 0, until, &defaults, error);
        if (r < 0)
                return r;

        Selection selection = *defaults;
        selection.from = from;
        selection.until = until;
        selection.limit = SIZE_MAX;
        selection.top = 0;

        r = query_counters(store, &selection, &reading->by_cpu, error);
        selection.by = (char *[]){ (char *) "cgroup", NULL };
        if (r >= 0)
                r = query_counters(store, &selection, &reading->by_cgroup, error);
        if (r >= 0)
                r = query_groups(store, &selection, &reading->cgroups, error);

        reading->events = g_ptr_array_new_with_free_func((GDestroyNotify) groups_free);
        selection.limit = 1;
        for (size_t i = 1; r >= 0 && i < events->len; i++) {
                Groups *groups;

                selection.event = g_array_index(events, EventInfo, i).name;
                r = query_groups(store, &selection, &groups, error);
                if (r >= 0)
                        g_ptr_array_add(reading->events, groups);
        }
        return r;
}

static Subject *posting_find_subject(const Posting *posting, const LabelSet *set, GString *labels) {
        static const char *const kept[] = { "cgroup", "container", "image",    "k8s_namespace",
                                            "pod",    "unit",      "workload", NULL };
        GHashTable *subjects = posting->totals->subjects;

        g_string_truncate(labels, 0);
        STRV_FOREACH (name, kept)
                exposition_add_label(labels, *name, label_set_get(set, *name));

        Subject *subject = g_hash_table_lookup(subjects, labels->str);
        if (!subject && g_hash_table_size(subjects) >= TOTALS_CGROUPS_MAX) {
                exposition_add_label(g_string_truncate(labels, 0), "cgroup", "[other]");
                return &posting->totals->host;
        }
        if (!subject) {
                subject = g_new0(Subject, 1);
                subject->cgroup = g_strdup(label_set_get(set, "cgroup"));
                g_hash_table_insert(subjects, g_strdup(labels->str), subject);
        }
        subject->last_active = posting->now;
        return subject;
}

static Tally *
posting_find_tally(const Posting *posting, Family family, Subject *subject, const GString *labels) {
        GTree *tallies = posting->totals->tallies[family];
        Tally *tally = g_tree_lookup(tallies, labels->str);

        if (!tally) {
                tally = g_memdup2(&(Tally){ subject }, sizeof(Tally));
                g_tree_insert(tallies, g_strdup(labels->str), tally);
        }
        return tally;
}

static void
post(const Posting *posting, Family family, Subject *subject, const GString *labels, uint64_t amount) {
        Tally *tally = posting_find_tally(posting, family, subject, labels);

        *(posting->settled ? &tally->settled : &tally->tail) += amount;
}

static void post_cgroup(const Posting *posting, const Group *group) {
        g_autoptr(GString) labels = g_string_new(NULL);
        Subject *subject = posting_find_subject(posting, &group->labels, labels);
        Amount amount = group->amount;
        Restraint restraint = group->restraint;

        post(posting, FAMILY_CPU, subject, labels, amount.value);
        post(posting, FAMILY_KERNEL_CPU, subject, labels,
             (double) amount.value / MAX(amount.samples, 1) * amount.kernel_samples);
        if (restraint.throttled >= 0)
                post(posting, FAMILY_THROTTLED, subject, labels, restraint.throttled);
        if (restraint.pressure >= 0)
                post(posting, FAMILY_PRESSURE, subject, labels, restraint.pressure);

        if (restraint.limit_millicores == 0)
                g_tree_remove(posting->totals->tallies[FAMILY_LIMIT], labels->str);
        else if (restraint.limit_millicores > 0 && subject->cgroup)
                posting_find_tally(posting, FAMILY_LIMIT, subject, labels)->shown =
                        restraint.limit_millicores;
}

static void post_counters(const Posting *posting, Family family, const Counters *counters) {
        g_autoptr(GString) labels = g_string_new(NULL);

        FOREACH_ARRAY (counter, counters->counters, counters->n_counters) {
                Subject *subject = &posting->totals->host;

                if (counter->running == 0)
                        continue;
                if (family == FAMILY_CGROUP_EVENTS)
                        subject = posting_find_subject(posting, &counter->labels, labels);
                else
                        exposition_add_label(g_string_truncate(labels, 0), "cpu",
                                             label_set_get(&counter->labels, "cpu"));
                exposition_add_label(labels, "event", counter->event);
                post(posting, family, subject, labels, counter->value);
        }
}

static void post_reading(const Posting *posting, const Reading *reading) {
        FOREACH_ARRAY (group, reading->cgroups->groups, reading->cgroups->n_groups)
                post_cgroup(posting, group);
        post_counters(posting, FAMILY_CGROUP_EVENTS, reading->by_cgroup);
        post_counters(posting, FAMILY_CPU_EVENTS, reading->by_cpu);

        FOREACH_POINTER (Groups, groups, reading->events) {
                const Extent *extent = &groups->extent;
                g_autoptr(GString) labels = g_string_new(NULL);

                /* History also knows the events of long ago. */
                if (extent->covered == 0 && extent->total.samples == 0)
                        continue;

                exposition_add_label(labels, "event", extent->event);
                Subject *subject = g_hash_table_lookup(posting->totals->subjects, labels->str);
                if (!subject)
                        g_hash_table_insert(posting->totals->subjects, g_strdup(labels->str),
                                            subject = g_new0(Subject, 1));
                subject->last_active = posting->now;
                post(posting,
                     strcmp(extent->unit, "count") == 0 ? FAMILY_SAMPLED_EVENTS : FAMILY_SAMPLED_TIME,
                     subject, labels, extent->total.value);
        }
}

static bool cgroup_exists(const char *cgroup) {
        static const char *const mounts[] = { "", "unified", "systemd", "perf_event", NULL };

        STRV_FOREACH (mount, mounts) {
                g_autofree char *path =
                        g_build_filename("/sys/fs/cgroup", *mount, cgroup, "cgroup.procs", NULL);

                if (g_file_test(path, G_FILE_TEST_EXISTS))
                        return true;
        }
        return false;
}

static void subject_check(void *labels, void *p, void *now) {
        Subject *subject = p;

        if (*(const nsec_t *) now - subject->last_active < TOTALS_EXPIRY)
                return;
        subject->expired = !subject->cgroup || !cgroup_exists(subject->cgroup);
        subject->last_active = *(const nsec_t *) now;
}

static gboolean subject_is_expired(void *labels, void *subject, void *userdata) {
        return ((Subject *) subject)->expired;
}

static gboolean tally_close(void *labels, void *p, void *expired) {
        Tally *tally = p;

        tally->shown = MAX(tally->shown, tally->settled + tally->tail);
        tally->tail = 0;
        if (tally->subject->expired)
                g_ptr_array_add(expired, labels);
        return false;
}

static void totals_close_books(Totals *totals, nsec_t now) {
        g_hash_table_foreach(totals->subjects, subject_check, &now);
        FOREACH_ARRAY (tree, totals->tallies, FAMILY_COUNT) {
                g_autoptr(GPtrArray) expired = g_ptr_array_new();

                g_tree_foreach(*tree, tally_close, expired);
                FOREACH_POINTER (char, labels, expired)
                        g_tree_remove(*tree, labels);
        }
        g_hash_table_foreach_remove(totals->subjects, subject_is_expired, NULL);
}

static int totals_read(Totals *totals, nsec_t until, const Posting *posting, Error *error) {
        g_auto(Reading) reading = {};

        if (until <= totals->settled_until)
                return 0;

        int r = reading_take(&reading, totals->store, totals->settled_until, until, error);
        if (r < 0)
                return r;

        post_reading(posting, &reading);
        if (posting->settled)
                totals->settled_until = until;
        return 0;
}

int totals_update(Totals *totals, nsec_t now, Error *error) {
        nsec_t settled = (now - SETTLE_TIME) / GRAIN * GRAIN;

        /* Only growth matters to a counter, so the first scrape need not read all since the start. */
        if (!totals->updated)
                totals->settled_until = MAX(totals->settled_until, settled - FIRST_UPDATE_MAX);
        totals->updated = true;
        /* The clock may have been set back. */
        if (totals->settled_until > now)
                totals->settled_until = now - now % GRAIN;

        int r = totals_read(totals, settled, &(Posting){ totals, now, .settled = true }, error);
        if (r >= 0)
                r = totals_read(totals, now, &(Posting){ totals, now, .settled = false }, error);
        if (r >= 0)
                totals_close_books(totals, now);
        return r;
}

void totals_write(const Totals *totals, GString *text) {
        for (Family family = 0; family < FAMILY_COUNT; family++) {
                GTreeNode *node = g_tree_node_first(totals->tallies[family]);

                if (node)
                        exposition_add_family(text, families[family].name, families[family].help);
                for (; node; node = g_tree_node_next(node))
                        exposition_add_value(text, families[family].name, g_tree_node_key(node),
                                             ((const Tally *) g_tree_node_value(node))->shown /
                                                     families[family].divisor);
        }
}
