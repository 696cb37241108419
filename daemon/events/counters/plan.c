#include "daemon/events/counters/plan.h"
#include "daemon/status/status.h"

#define FEATURE_PREFIX "counter:"

#define DEFAULT_SOFTWARE "context-switches+cpu-migrations+minor-faults+major-faults"
/* Two of these have counters of their own on most CPUs, which leaves the rest of the PMU to others. */
#define DEFAULT_HARDWARE "cycles+instructions+cache-misses+branch-misses"

static const struct {
        const char *denominator, *group;
} ratios[] = {
        { "cache-references", "cache-references+cache-misses" },
        { "branches", "branches+branch-misses" },
};

void counter_report(const char *name, bool is_default, const char *reason) {
        g_autofree char *feature = g_strconcat(FEATURE_PREFIX, name, NULL);

        if (!reason)
                status_feature_on(feature);
        else
                (is_default ? status_feature_absent : status_feature_off)(feature, "%s", reason);
}

void counters_forget(void) {
        g_autoptr(GPtrArray) features = status_features();

        FOREACH_POINTER (const StatusFeature, feature, features)
                if (g_str_has_prefix(feature->name, FEATURE_PREFIX))
                        status_feature_forget(feature->name);
}

static bool plan_has(const CounterPlan *plan, const char *name) {
        FOREACH_ARRAY (counter, plan->counters, plan->n)
                if (g_str_equal(counter->name, name))
                        return true;
        return false;
}

static void plan_add_group(CounterPlan *plan, const char *group, bool is_default) {
        g_auto(GStrv) names = g_strsplit(group, "+", -1);
        size_t first = plan->n;

        STRV_FOREACH (written, names) {
                const char *name = catalog_canonical_name(*written);
                PlannedCounter counter = { .leads = plan->n == first, .is_default = is_default };
                Error error;

                if (plan_has(plan, name))
                        continue;
                if (plan->n >= COUNTERS_MAX - (is_default ? 0 : COUNTER_GROUP_MAX))
                        counter_report(name, false, "It is past the limit of 56 events under [counters].");
                else if (catalog_find(name, &counter.attr, &error) < 0)
                        counter_report(name, false, error.message);
                else {
                        counter.name = g_strdup(name);
                        plan->counters[plan->n++] = counter;
                }
        }
}

static const char *complete_ratio(const char *group) {
        FOREACH_ARRAY (ratio, ratios, G_N_ELEMENTS(ratios))
                if (g_str_equal(ratio->denominator, catalog_canonical_name(group)))
                        return ratio->group;
        return NULL;
}

static bool is_default_alone(const Config *config, const char *group) {
        g_auto(GStrv) names = g_strsplit(config->hardware_counters ? DEFAULT_SOFTWARE "+" DEFAULT_HARDWARE :
                                                                     DEFAULT_SOFTWARE,
                                         "+", -1);

        return g_strv_contains((const char *const *) names, catalog_canonical_name(group));
}

CounterPlan *counter_plan_new(const Config *config) {
        CounterPlan *plan = g_new0(CounterPlan, 1);

        /* An event is counted once, in the first group that names it. */
        STRV_FOREACH (group, (char **) config->counter_events)
                if (complete_ratio(*group))
                        plan_add_group(plan, complete_ratio(*group), false);
        STRV_FOREACH (group, (char **) config->counter_events)
                if (!is_default_alone(config, *group))
                        plan_add_group(plan, *group, false);

        plan_add_group(plan, DEFAULT_SOFTWARE, true);
        if (config->hardware_counters)
                plan_add_group(plan, DEFAULT_HARDWARE, true);
        return plan;
}

void counter_plan_free(CounterPlan *plan) {
        FOREACH_ARRAY (counter, plan->counters, plan->n)
                g_free(counter->name);
        g_free(plan);
}
