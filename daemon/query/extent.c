/* Tells the caller what an answer rests on, and what it lacks. */
#include <inttypes.h>

#include "daemon/query/scan.h"

typedef struct Coverage {
        Scan *scan;
        Extent *extent;
        uint32_t step;
        nsec_t *steps;

        uint64_t last_event; /* with its source */
        bool last_matched;
} Coverage;

static void take_coverage(void *userdata, const Cell *cell) {
        Coverage *coverage = userdata;
        Scan *scan = coverage->scan;
        uint64_t event = (uint64_t) scan->source.number << 32 | cell->event;

        if (event != coverage->last_event) {
                coverage->last_event = event;
                coverage->last_matched =
                        g_str_equal(query_event_name(scan->query, &scan->source, cell->event, NULL),
                                    coverage->extent->event);
        }
        if (!coverage->last_matched)
                return;

        coverage->extent->covered += cell->covered;
        coverage->extent->lost += cell->lost;
        if (coverage->steps)
                coverage->steps[(cell->time - scan->plan.since) / coverage->step] += cell->covered;
}

static const char *make_notice(const Scan *scan, const Extent *extent) {
        g_autoptr(GString) notice = g_string_new(NULL);

        if (extent->lacks_history)
                g_string_append(notice,
                                " History is out of use (see /status), so this is from memory alone.");
        if (extent->unattributed > 0)
                g_string_append_printf(
                        notice,
                        " %" PRIu64 " older samples no longer have the labels or stacks that this "
                        "asks about: filters leave them out, and groups show them without the label.",
                        extent->unattributed);
        if (scan->plan.lacks_stacks)
                g_string_append(notice,
                                " Older samples have given up their stacks, and count in totals alone.");
        if (scan->stacks_unattributed)
                g_string_append(notice,
                                " Older stacks are kept by program, so these functions lack some samples.");
        if (scan->plan.lacks_lines)
                g_string_append(notice, " Older stacks are kept without lines.");
        if (scan->folded)
                g_string_append(notice, " The rarest stacks are counted as their callers'.");
        if (scan->folded && scan->plan.summarised)
                g_string_append(notice, " A shorter range or a narrower selection shows them.");

        return notice->len > 0 ? arena_string(scan->query->arena, notice->str + 1) : NULL;
}

Extent scan_extent(Scan *scan, uint32_t step, nsec_t *covered) {
        Extent extent = {
                .event = scan->needs.samples ? arena_string(scan->query->arena, scan->selection->event) :
                                               "cpu",
                .unit = scan->unit,
                .from = scan->plan.since * NSEC_PER_SEC,
                .until = scan->plan.until * NSEC_PER_SEC,
                .resolution = scan->plan.resolution * NSEC_PER_SEC,
                .unattributed = scan->unfocusable,
                .lacks_history = snapshot_lacks_history(&scan->query->snapshot),
        };

        VECTOR_FOREACH (verdict, &scan->grouping.verdicts) {
                if (verdict->group != NONE)
                        amount_add(&extent.total, verdict->amount);
                if (verdict->uncertain)
                        extent.unattributed += verdict->amount.samples;
        }

        scan_cells(scan, CELL_COVERAGE, &(CellSink){ .take = take_coverage },
                   &(Coverage){ scan, &extent, step, covered });
        extent.notice = make_notice(scan, &extent);
        return extent;
}
