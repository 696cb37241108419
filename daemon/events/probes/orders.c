#include "daemon/events/probes/orders.h"

static void probe_report_clear(ProbeReport *report) {
        g_clear_pointer(&report->spec, probe_spec_unref);
        g_free(report->reason);
}

GArray *probe_reports_new(void) {
        GArray *reports = g_array_new(false, true, sizeof(ProbeReport));

        g_array_set_clear_func(reports, (GDestroyNotify) probe_report_clear);
        return reports;
}

Order *order_new(OrderKind kind) {
        Order *order = g_atomic_rc_box_new(Order);

        *order = (Order){ kind, g_ptr_array_new_with_free_func((GDestroyNotify) probe_spec_unref),
                          .reports = probe_reports_new() };
        return order;
}

static void order_clear(void *p) {
        Order *order = p;

        g_ptr_array_unref(order->specs);
        g_array_unref(order->reports);
        g_free(order->name);
        g_free(order->cgroup);
}

void order_unref(Order *order) {
        g_atomic_rc_box_release_full(order, order_clear);
}
