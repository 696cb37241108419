

#include "daemon/query/grouping.h"
#include "daemon/query/filter.h"

#define CONTAINER_LABELS (LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_CONTAINER_ID))

void grouping_init(Grouping *grouping, Query *query, const Selection *selection, const char *fallback) {
        LabelMask implied = 0;

        *grouping = (Grouping){
                .query = query,
                .filter = selection->filter,
                .by = selection->by ? g_strdupv(selection->by) : g_strsplit(fallback ?: "", ",", 0),

        };

        STRV_FOREACH (name, (char **) grouping->by) {
                LabelId id;

                if (query->failure < 0 ||
                    !query_note(query, label_find(query->snapshot.labels, *name, &id, query->error)))
                        return;
                grouping->labels |= LABEL_BIT(id);
                implied |= label_implies(id);
        }

        LabelMask used = grouping->labels | selection->filter->labels;
        grouping->needs = labels_need(used);
        grouping->reads =
                labels_need(used | implied) | (used & LABEL_BIT(LABEL_SERVICE_NAME) ? DETAIL_PROGRAM : 0);
}

void grouping_clear(Grouping *grouping) {
        g_strfreev(grouping->by);
        table_clear(&grouping->verdicts);
        table_clear(&grouping->groups);
}

static uint64_t group_key(const Grouping *grouping, const Subject *subject, bool *uncertain) {
        uint64_t key = 0;

        STRV_FOREACH (name, (char **) grouping->by) {
                LabelId id = label_from_name(*name);
                LabelValue value;

                /* Names are reused and can come late, ids are not. */
                if (id == LABEL_CONTAINER && subject->cgroup->container_id)
                        id = LABEL_CONTAINER_ID;

                *uncertain |= !subject_label(subject, id, *name, &value);
                key = hash_string(key, value.text);
                if (value.text && id == LABEL_POD)
                        key = hash_string(key, subject->cgroup->k8s_namespace);
                else if (value.text)
                        key = hash_mix(key, id == LABEL_PID ? subject->task.started : value.id.started);
                else
                        key = hash_mix(key, value.id.inode);
        }
        return key;
}

uint32_t grouping_judge(Grouping *grouping, const Source *source, const Task *task, uint32_t cpu) {
        Verdict wanted = { source->number, grouping->reads & DETAIL_CPU ? cpu : 0, *task, NONE };
        Query *query = grouping->query;
        size_t n_before = grouping->verdicts.n;

        task_forget(&wanted.task, DETAIL_ALL & ~grouping->reads);

        uint32_t index = table_intern(&grouping->verdicts, &wanted, offsetof(Verdict, group));
        if (index < n_before || !query_may_go_on(query))
                return index;

        Verdict *verdict = &grouping->verdicts.items[index];
        Subject subject = query_subject(query, source, &wanted.task, cpu);
        int truth = query->failure ?: filter_test(grouping->filter, &subject, query->error);

        verdict->uncertain = truth == TRUTH_UNKNOWN;
        if (query_note(query, truth) && truth == TRUTH_YES) {
                Bucket bucket = { group_key(grouping, &subject, &verdict->uncertain) };

                verdict->group = table_intern(&grouping->groups, &bucket, sizeof(bucket.key));
                verdict->subject = arena_copy(query->arena, &subject, sizeof(subject));
        }
        return index;
}

bool grouping_has_restraints(const Grouping *grouping) {
        return (grouping->labels & (LABEL_BIT(LABEL_CGROUP) | CONTAINER_LABELS)) &&
               labels_need(grouping->labels) == 0;
}

uint32_t grouping_find_restrained(Grouping *grouping, const CgroupLabels *cgroup) {
        Subject subject = { cgroup, .missing = DETAIL_ALL, .host_labels = grouping->query->snapshot.labels };
        bool uncertain = false;

        /* The figures of a container's own cgroup take in those below it. */
        if (!(grouping->labels & LABEL_BIT(LABEL_CGROUP)) &&
            (!cgroup->container_path || g_strcmp0(cgroup->path, cgroup->container_path) != 0))
                return NONE;

        uint64_t key = group_key(grouping, &subject, &uncertain);
        return uncertain ? NONE : table_find(&grouping->groups, &key, sizeof(key));
}

static unsigned count_known(const CgroupLabels *c) {
        return !!c->container + !!c->image + !!c->image_id + !!c->pod + !!c->workload + !!c->service_name +
               (c->container && c->container_id && !g_str_has_prefix(c->container_id, c->container));
}

/* A process is shown as what it mostly was. A cgroup's path is shown with its latest inode, and with the
 * labels from when most was known of it. */
static bool speaks_better(const Grouping *grouping, const Verdict *a, const Verdict *b) {
        const CgroupLabels *x = a->subject->cgroup, *y = b->subject->cgroup;

        if (a->subject->missing != b->subject->missing)
                return __builtin_popcount(a->subject->missing) < __builtin_popcount(b->subject->missing);
        if (!(grouping->labels & LABEL_BIT(LABEL_PID))) {
                if (grouping->labels & LABEL_BIT(LABEL_CGROUP) && x->id.inode != y->id.inode)
                        return x->id.inode > y->id.inode;
                if (count_known(x) != count_known(y))
                        return count_known(x) > count_known(y);
        }
        return a->amount.samples > b->amount.samples;
}

void grouping_rank(Grouping *grouping, Ranking *ret) {
        VECTOR_FOREACH (group, &grouping->groups)
                *group = (Bucket){ group->key };

        VECTOR_FOREACH (verdict, &grouping->verdicts) {
                if (verdict->group == NONE || verdict->amount.samples == 0)
                        continue;

                Bucket *group = &grouping->groups.items[verdict->group];
                amount_add(&group->amount, verdict->amount);
                if (!group->speaker || speaks_better(grouping, verdict, group->speaker))
                        group->speaker = verdict;
        }

        ret->n = 0;
        for (uint32_t i = 0; i < grouping->groups.n; i++)
                if (grouping->groups.items[i].speaker)
                        vector_push(ret, (Ranked){ ~grouping->groups.items[i].amount.value, i });
        ranking_sort(ret);
}

typedef VECTOR(Label) Labels;

static bool add_label(Arena *arena, Labels *labels, const Subject *subject, LabelId id, const char *name) {
        LabelValue value;

        if (!subject_label(subject, id, name, &value) || !value.text)
                return false;

        vector_push(labels, (Label){ id == LABEL_OF_HOST ? arena_string(arena, name) : label_name(id),
                                     arena_string(arena, value.text), value.id });
        return true;
}

LabelSet grouping_labels(const Grouping *grouping, uint32_t group) {
        Subject subject = *grouping->groups.items[group].speaker->subject;
        Arena *arena = grouping->query->arena;
        Labels labels = {};
        LabelMask implied = 0;
        nsec_t started = 0;

        STRV_FOREACH (name, (char **) grouping->by) {
                LabelId id = label_from_name(*name);

                if (!add_label(arena, &labels, &subject, id, *name))
                        continue;

                implied |= label_implies(id);
                if (id == LABEL_PID)
                        started = subject.task.started;
                else if (started == 0)
                        started = labels.items[labels.n - 1].id.started;
        }

        /* A service_name that comes from comm does not follow from the cgroup. */
        if (!(implied & LABEL_BIT(LABEL_COMM)))
                subject.missing = DETAIL_ALL;
        for (LabelId id = 0; id < LABEL_OF_HOST; id++)
                if (implied & ~grouping->labels & LABEL_BIT(id))
                        add_label(arena, &labels, &subject, id, NULL);

        LabelSet set = { arena_copy(arena, labels.items, labels.n * sizeof(Label)), labels.n, started };
        if ((grouping->labels | implied) & LABEL_BIT(LABEL_CGROUP) && !label_set_get(&set, "cgroup"))
                set.pathless_cgroup = subject.cgroup->id;

        vector_clear(&labels);
        return set;
}
