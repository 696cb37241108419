#include "daemon/query/restraint.h"

typedef struct Owner {
        uint32_t source;
        NameId cgroup;
        uint32_t place;
} Owner;

typedef struct Gatherer {
        Scan *scan;
        uint32_t step;
        size_t n_points;
        Numbers places; /* by group, plus one */
        TABLE(Owner) owners;
        uint32_t place; /* of the cgroup that was last wanted */
        Restraint **shown;
} Gatherer;

static bool wants_usage(void *userdata, NameId cgroup) {
        Gatherer *gatherer = userdata;
        Scan *scan = gatherer->scan;
        size_t n_before = gatherer->owners.n;
        Owner *owner = table_get(&gatherer->owners, (&(Owner){ scan->source.number, cgroup }),
                                 offsetof(Owner, place));

        if (gatherer->owners.n > n_before) {
                uint32_t group = grouping_find_restrained(&scan->grouping,
                                                          query_cgroup(scan->query, &scan->source, cgroup));

                owner->place = group == NONE ? NONE : gatherer->places.items[group] - 1;
        }
        gatherer->place = owner->place;
        return owner->place != NONE;
}

static void take_usage(void *userdata, const Cell *cell) {
        Gatherer *gatherer = userdata;
        Query *query = gatherer->scan->query;
        Restraint **points = &gatherer->shown[gatherer->place];

        if (!*points) {
                if (!query_may_take(query, gatherer->n_points * sizeof(Restraint)))
                        return;

                *points = arena_array(query->arena, Restraint, gatherer->n_points);
                FOREACH_ARRAY (point, *points, gatherer->n_points)
                        *point = RESTRAINT_UNKNOWN;
        }

        Restraint *point = *points + (cell->time - gatherer->scan->plan.since) / gatherer->step;
        if (cell->flags & USAGE_HAS_LIMIT)
                point->limit_millicores = cell->limit_millicores;
        if (cell->flags & USAGE_HAS_THROTTLED)
                point->throttled = MAX(point->throttled, 0) + cell->throttled;
        if (cell->flags & USAGE_HAS_PRESSURE)
                point->pressure = MAX(point->pressure, 0) + cell->pressure;
}

Restraint **
restraints_gather(Scan *scan, const Ranking *groups, size_t n_shown, uint32_t step, size_t n_points) {
        Gatherer gatherer = { scan, step, n_points,
                              .shown = arena_array(scan->query->arena, Restraint *, n_shown) };

        if (n_shown == 0 || !grouping_has_restraints(&scan->grouping))
                return gatherer.shown;

        vector_zero(&gatherer.places, scan->grouping.groups.n);
        for (size_t i = 0; i < n_shown; i++)
                gatherer.places.items[groups->items[i].index] = i + 1;

        scan_cells(scan, CELL_USAGE, &(CellSink){ wants_usage, take_usage }, &gatherer);
        vector_clear(&gatherer.places);
        table_clear(&gatherer.owners);
        return gatherer.shown;
}
