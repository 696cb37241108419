/* /recorder */
#include "daemon/api/encode/recording.h"
#include "daemon/api/endpoints/caller.h"
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/events/probes/orders.h"
#include "daemon/query/filter.h"

typedef struct Reading {
        Selection *selection;
        Recording *recording;
        bool as_trace;
} Reading;

static void reading_free(void *p) {
        Reading *reading = p;

        selection_free(reading->selection);
        recording_unref(reading->recording);
        g_free(reading);
}

static int event_is_selected(const RecordedEvent *event, const Filter *filter, Error *error) {
        if (!event->task)
                return TRUTH_NO;

        int r = filter_test(filter,
                            &(Subject){ event->cgroup, *event->task, event->cpu, 0, filter->host_labels },
                            error);
        if (r <= TRUTH_NO || !filter->focus)
                return r;

        r = TRUTH_NO;
        for (size_t i = 0; i < event->n_frames && r == TRUTH_NO; i++)
                r = filter_test_focus(filter, event->frames[i]->name, error);
        return r;
}

/* Leaves the newest events of the selection, oldest first. */
static int recording_select(Recording *recording, const Selection *selection, Error *error) {
        GPtrArray *events = recording->events;
        size_t n_kept = 0;

        for (size_t i = 0; i < events->len; i++) {
                RecordedEvent *event = events->pdata[i];

                int r = event_is_selected(event, selection->filter, error);
                if (r < 0)
                        return r;
                if (r == TRUTH_NO)
                        continue;
                if (n_kept == selection->limit) {
                        recording->from = MAX(recording->from, event->time + recording->realtime_offset + 1);
                        break;
                }
                events->pdata[i] = events->pdata[n_kept];
                events->pdata[n_kept++] = event;
        }

        g_ptr_array_set_size(events, (int) n_kept);
        recording_sort(recording);
        return 0;
}

static int await_recording(Request *request, void *userdata, Error *error) {
        Reading *reading = userdata;
        Recording *recording = reading->recording;

        if (!recording->done)
                return request_wait(request, COLLECTOR_POLL_INTERVAL, await_recording, reading,
                                    reading_free);
        if (recording->result < 0)
                return error_set(error, recording->result, "%s", recording->error.message);

        int r = recording_select(recording, reading->selection, error);
        if (r < 0)
                return r;

        return request_reply_stream(request, "application/json",
                                    reading->as_trace ?
                                            recording_trace(recording, reading->selection) :
                                            recording_json(recording, reading->selection,
                                                           reply_object_new(request_caller(request))));
}

int serve_recorder(Request *request, void *userdata, Error *error) {
        const Api *api = userdata;
        const char *format = request_parameter(request, "format") ?: "json";
        g_autoptr(Selection) selection = NULL;
        bool as_trace = g_str_equal(format, "trace") || g_str_equal(format, "perfetto");

        if (!as_trace && !g_str_equal(format, "json"))
                return error_set(error, EINVAL, "format must be json or trace, not \"%s\"", format);
        if (request_parameter(request, "by") || request_parameter(request, "top"))
                return error_set(error, EINVAL,
                                 "/recorder gives single events, so it takes neither by nor top");

        int r = request_selection(request, api->store, &selection, error);
        if (r < 0)
                return r;
        if (as_trace && !request_parameter(request, "limit"))
                selection->limit = RECORDING_EVENTS_MAX;

        /* A regex has no place on the collector's thread, so events are picked out afterwards. */
        bool is_filtered = selection->filter->conditions.n > 0 || selection->filter->focus;
        Reading *reading = g_new(Reading, 1);
        *reading = (Reading){
                .recording = recording_new(
                        request_parameter(request, "event"),
                        request_parameter(request, "from") ? selection->from : api->started,
                        selection->until, is_filtered ? RECORDING_EVENTS_MAX : selection->limit),
                .as_trace = as_trace,
        };
        reading->selection = g_steal_pointer(&selection);

        request_wait(request, COLLECTOR_POLL_INTERVAL, await_recording, reading, reading_free);
        return probes_read_recorder(api->probes, reading->recording, error);
}
