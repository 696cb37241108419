#include "daemon/query/plan.h"
#include "daemon/query/filter.h"

/* Past this many rows and nodes of detail, about a third of a second's work, whole hours are read from their
 * summaries. */
#define DETAIL_COST_MAX 16000000

typedef struct Candidacy {
        NameId cgroup;
        bool possible;
} Candidacy;

typedef struct Planner {
        Plan *plan;
        Query *query;
        const Selection *selection;
        const Needs *needs;
        TABLE(Candidacy) cgroups;
        Parts parts; /* of the event's samples */
} Planner;

static const Source database;

static void clear_items(Plan *plan) {
        VECTOR_FOREACH (item, &plan->items)
                vector_clear(&item->entries);
        vector_clear(&plan->items);
}

void plan_clear(Plan *plan) {
        clear_items(plan);
        vector_clear(&plan->cell_parts);
}

static bool may_be_selected(Planner *planner, NameId cgroup) {
        const Filter *filter = planner->selection->filter;
        Query *query = planner->query;
        size_t n_before = planner->cgroups.n;

        if (filter->conditions.n == 0)
                return true;

        Candidacy *known = table_get(&planner->cgroups, &(Candidacy){ cgroup }, sizeof(NameId));
        if (planner->cgroups.n > n_before && query_may_go_on(query)) {
                Subject subject = query_subject(query, &database,
                                                &(Task){ .cgroup = cgroup, .missing = DETAIL_ALL }, 0);
                int truth = filter_test(filter, &subject, query->error);

                known->possible = query_note(query, truth) && truth != TRUTH_NO;
        }
        return known->possible;
}

static void read_entries(Planner *planner, const Part *part, Directory *ret) {
        Query *query = planner->query;
        g_auto(Directory) all = {};

        if (query_may_go_on(query) &&
            query_note_read(query, part_read_directory(&query->reader, part, &all)))
                VECTOR_FOREACH (entry, &all)
                        if (may_be_selected(planner, entry->cgroup))
                                vector_push(ret, *entry);
}

static bool detail_is_costly(Planner *planner) {
        uint64_t cost = 0;

        VECTOR_FOREACH (part, &planner->parts) {
                g_auto(Directory) entries = {};
                uint32_t tree = 0;

                if (part->layer != LAYER_DETAIL || cost > DETAIL_COST_MAX)
                        continue;

                read_entries(planner, part, &entries);
                VECTOR_FOREACH (entry, &entries) {
                        cost += entry->n_rows +
                                (planner->needs->stacks && entry->tree != tree ? entry->n_nodes : 0);
                        tree = entry->tree;
                }
        }
        return cost > DETAIL_COST_MAX;
}

static void choose(Planner *planner, const Part *part, bool counts, bool stacks) {
        PlanItem item = { *part, .counts = counts, .stacks = stacks && planner->needs->stacks };

        read_entries(planner, part, &item.entries);
        if (item.entries.n == 0)
                return;

        planner->plan->lacks_stacks |= planner->needs->stacks && counts && part->layer == LAYER_TOTALS;
        planner->plan->lacks_lines |= planner->selection->lines && part->layer == LAYER_STACKS;
        vector_push(&planner->plan->items, item);
}

/* Whether the hour's summaries answer all that its detail would, but for the rarest stacks. */
static bool summary_serves(const Planner *planner, const Part *const layers[]) {
        const Needs *needs = planner->needs;
        const Plan *plan = planner->plan;
        const Part *summary = layers[needs->stacks ? LAYER_STACKS : LAYER_LABELS];

        if (!summary || summary->since < plan->since || summary->until > plan->until)
                return false;
        if (needs->series && needs->step % SECONDS_PER_HOUR != 0)
                return false;
        if (needs->stacks)
                return !planner->selection->lines && !(needs->detail & ~DETAIL_PROGRAM);
        return summary->fold == 0 && !(needs->detail & DETAIL_CPU);
}

static void choose_for_batch(Planner *planner, const Part *parts, size_t n, bool costly) {
        const Needs *needs = planner->needs;
        const Part *layers[LAYER_COUNT] = {};

        FOREACH_ARRAY (part, parts, n)
                layers[part->layer] = part;

        const Part *totals = layers[LAYER_TOTALS], *labels = layers[LAYER_LABELS],
                   *stacks = layers[LAYER_STACKS];
        bool wants_labels = needs->processes || needs->detail != 0;
        if (totals && !needs->stacks && !wants_labels)
                return choose(planner, totals, true, false);

        if (layers[LAYER_DETAIL] && !(costly && summary_serves(planner, layers))) {
                FOREACH_ARRAY (part, parts, n)
                        if (part->layer == LAYER_DETAIL)
                                choose(planner, part, true, true);
                return;
        }

        planner->plan->summarised |= layers[LAYER_DETAIL] != NULL;
        if (needs->stacks && stacks) {
                bool apart = labels && needs->processes && !planner->selection->filter->focus;

                if (apart)
                        choose(planner, labels, true, false);
                choose(planner, stacks, !apart, true);
        } else if (labels && (needs->processes || (needs->detail & ~DETAIL_CPU))) {
                planner->plan->lacks_stacks |= needs->stacks;
                choose(planner, labels, true, false);
        } else if (totals)
                choose(planner, totals, true, false);
}

static bool is_of_event(Planner *planner, const Part *part) {
        return g_str_equal(query_event_name(planner->query, &database, part->event, NULL),
                           planner->selection->event);
}

/* By hour. Within one the parts of a batch come together, and those not rolled up yet come last. */
static uint64_t part_order(const Part *part) {
        return (uint64_t) (part->since / SECONDS_PER_HOUR) << 32 | (part->batch - 1);
}

static bool overlaps_plan(const Plan *plan, const Part *part) {
        return part->since < plan->until && part->until > plan->since;
}

/* Takes whole hours, since the layers of a batch differ in where they start and end. */
static void list_parts(Planner *planner) {
        Query *query = planner->query;
        Plan *plan = planner->plan;
        g_auto(Parts) all = {};
        g_auto(Ranking) order = {};

        planner->parts.n = plan->cell_parts.n = 0;
        if (!query_note_read(query, parts_list(&query->snapshot.database,
                                               second_floor(plan->since, SECONDS_PER_HOUR),
                                               second_ceil(plan->until, SECONDS_PER_HOUR), &all)))
                return;

        for (uint32_t i = 0; i < all.n; i++)
                vector_push(&order, (Ranked){ part_order(&all.items[i]), i });
        ranking_sort(&order);

        VECTOR_FOREACH (ranked, &order) {
                const Part *part = &all.items[ranked->index];

                if (part->layer < LAYER_DETAIL && overlaps_plan(plan, part))
                        vector_push(&plan->cell_parts, *part);
                else if (part->layer >= LAYER_DETAIL && planner->needs->samples &&
                         is_of_event(planner, part))
                        vector_push(&planner->parts, *part);
        }
}

/* A summary spans its hour, also one that was rolled up early. The batch's totals have its true range. */
static bool has_samples_in(const Plan *plan, const Part *part) {
        return part->resolution < SECONDS_PER_HOUR && overlaps_plan(plan, part);
}

static void choose_items(Planner *planner) {
        const Parts *parts = &planner->parts;
        const Needs *needs = planner->needs;
        Plan *plan = planner->plan;
        bool costly = plan->until - plan->since >= SECONDS_PER_HOUR &&
                      (needs->stacks || needs->processes || needs->detail) && detail_is_costly(planner);

        clear_items(plan);
        plan->summarised = plan->lacks_stacks = plan->lacks_lines = false;
        for (size_t start = 0, end; start < parts->n; start = end) {
                const Part *first = &parts->items[start];
                bool wanted = has_samples_in(plan, first);

                for (end = start + 1;
                     end < parts->n && first->batch != 0 && parts->items[end].batch == first->batch; end++)
                        wanted |= has_samples_in(plan, &parts->items[end]);
                if (wanted)
                        choose_for_batch(planner, first, end - start, costly);
        }
}

static void widen_for(Plan *plan, const Part *part) {
        if (!overlaps_plan(plan, part))
                return;

        plan->resolution = MAX(plan->resolution, part->resolution);
        if (part->since < plan->since)
                plan->since = second_floor(plan->since, part->resolution);
        if (part->until > plan->until)
                plan->until = second_ceil(plan->until, part->resolution);
}

/* Returns whether the range grew, which may bring in more parts. */
static bool widen(Plan *plan, const Needs *needs) {
        Second since = plan->since, until = plan->until;

        plan->resolution = 1;
        VECTOR_FOREACH (item, &plan->items)
                widen_for(plan, &item->part);
        VECTOR_FOREACH (part, &plan->cell_parts)
                widen_for(plan, part);
        if (needs->series)
                plan->since = second_floor(plan->since, plan->resolution);
        return plan->since != since || plan->until != until;
}

void plan_make(Plan *plan, Query *query, const Selection *selection, const Needs *needs) {
        Planner planner = { plan, query, selection, needs };

        *plan = (Plan){ second_of(selection->from), second_of(selection->until - 1) + 1, .resolution = 1 };
        if (!database_is_open(&query->snapshot.database))
                return;

        do {
                list_parts(&planner);
                choose_items(&planner);
        } while (query_may_go_on(query) && widen(plan, needs));

        table_clear(&planner.cgroups);
        vector_clear(&planner.parts);
}
