#include <stdlib.h>

#include "daemon/events/mailbox.h"
#include "daemon/events/recorder/recorder.h"
#include "daemon/status/status.h"

/* A reading goes in steps, so that it neither holds up the rings nor takes the room where samples wait. */
#define STEP_EVENTS_MAX 2048
#define STEP_INTERVAL (20 * NSEC_PER_MSEC)
#define UNDESCRIBED_MAX 256
#define READING_TIME_MAX (20 * NSEC_PER_SEC)

/* Two clocks are never read at quite the same moment, but an event should keep its time of day. */
#define CLOCK_STEP_MIN NSEC_PER_MSEC

STATUS_GAUGE(recorder, tracks, "Events and probes that the flight recorder keeps");
STATUS_COUNTER(recorder, events_read, "Events that were read from the flight recorder");

struct Recorder {
        const EventsHost *host;
        Mailbox *mailbox; /* of Recording */
        sd_event_source *timer;
        GPtrArray *tracks;
        nsec_t realtime_offset;

        /* The one reading that is under way. */
        Recording *recording;
        Rewind *rewind; /* NULL once it has all its events */
        nsec_t deadline;
};

Track *recorder_add_track(Recorder *recorder, const char *name) {
        Track *track = track_new(name);

        g_ptr_array_add(recorder->tracks, track);
        status_set(&recorder_tracks, recorder->tracks->len);
        return track;
}

void recorder_remove_track(Recorder *recorder, Track *track) {
        g_ptr_array_remove(recorder->tracks, track);
        status_set(&recorder_tracks, recorder->tracks->len);
}

static int explain_missing_track(const Recorder *recorder, const char *name, Error *error) {
        g_autoptr(GString) names = g_string_new(NULL);

        FOREACH_POINTER (const Track, track, recorder->tracks)
                g_string_append_printf(names, " %s", track->name);
        return error_set(error, EINVAL, "the recorder does not keep \"%s\"; it keeps%s", name,
                         names->len > 0 ? names->str : " nothing");
}

static void reading_begin(Recorder *recorder) {
        Recording *recording = recorder->recording;
        nsec_t offset = clock_from_monotonic(CLOCK_REALTIME, 0), now = clock_now(CLOCK_MONOTONIC);
        bool found = !recording->event;

        if (llabs(offset - recorder->realtime_offset) >= CLOCK_STEP_MIN)
                recorder->realtime_offset = offset;
        offset = recording->realtime_offset = recorder->realtime_offset;

        /* The rings are copied one after another, so only what came before the first copy is in them all. */
        recording->until = MIN(recording->until, now + offset);
        /* As a reply will say it, so that a reading which starts there neither repeats nor skips. */
        recording->until -= recording->until % NSEC_PER_USEC;
        recorder->rewind = rewind_new(recording->from - offset, recording->until - offset);
        recorder->deadline = now + READING_TIME_MAX;

        FOREACH_POINTER (const Track, track, recorder->tracks)
                if (!recording->event || g_str_equal(recording->event, track->name)) {
                        track_rewind(track, recorder->rewind);
                        found = true;
                }
        if (!found)
                recording->result = explain_missing_track(recorder, recording->event, &recording->error);
}

static void on_described(void *userdata, const Sample *sample) {
        RecordedEvent *event = userdata;

        event->recording->n_undescribed--;
        if (sample)
                recorded_event_describe(event, sample);
}

/* Returns false when there are no more to take. */
static bool reading_take_events(Recorder *recorder) {
        Recording *recording = recorder->recording;
        Record record;

        for (unsigned n = 0; n < STEP_EVENTS_MAX && recording->n_undescribed < UNDESCRIBED_MAX; n++) {
                const char *name =
                        recording_is_full(recording) ? NULL : rewind_next(recorder->rewind, &record);
                if (!name)
                        return false;

                RecordedEvent event = { .name = name,
                                        .time = record.time,
                                        .cpu = record.cpu,
                                        .tid = record.tid,
                                        .count = record.sample.count };
                recording->n_undescribed++;
                pipeline_describe(recorder->host->pipeline, &record, on_described,
                                  recording_add(recording, &event));
                status_add(&recorder_events_read, 1);
        }
        return clock_now(CLOCK_MONOTONIC) < recorder->deadline;
}

static void reading_step(Recorder *recorder) {
        Recording *recording = recorder->recording;

        /* The drain brings the mappings up to date, and the turn sends off what the last step asked for. */
        recorder->host->turn(recorder->host->userdata);

        if (recorder->rewind && !reading_take_events(recorder)) {
                recording->from = rewind_complete_since(recorder->rewind) + recording->realtime_offset;
                g_clear_pointer(&recorder->rewind, rewind_free);
        }
        if (recorder->rewind || recording->n_undescribed > 0) {
                sd_event_source_set_time_relative(recorder->timer, STEP_INTERVAL / NSEC_PER_USEC);
                sd_event_source_set_enabled(recorder->timer, SD_EVENT_ONESHOT);
                return;
        }

        recording->done = true;
        g_clear_pointer(&recorder->recording, recording_unref);
        mailbox_ring(recorder->mailbox);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
        reading_step(userdata);
        return 0;
}

static void on_mail(void *userdata) {
        Recorder *recorder = userdata;

        if (recorder->recording)
                return;

        recorder->recording = mailbox_take(recorder->mailbox);
        if (recorder->recording) {
                reading_begin(recorder);
                reading_step(recorder);
        }
}

int recorder_read(Recorder *recorder, Recording *recording, Error *error) {
        return mailbox_post(recorder->mailbox, recording_ref(recording), error);
}

int recorder_new(const EventsHost *host, Recorder **ret) {
        g_autoptr(Recorder) recorder = g_new(Recorder, 1);

        *recorder =
                (Recorder){ host, .tracks = g_ptr_array_new_with_free_func((GDestroyNotify) track_free) };

        int r = mailbox_new(host->loop, on_mail, recorder, (GDestroyNotify) recording_unref,
                            &recorder->mailbox);
        if (r >= 0)
                r = sd_event_add_time(host->loop, &recorder->timer, CLOCK_MONOTONIC, UINT64_MAX,
                                      NSEC_PER_MSEC / NSEC_PER_USEC, on_timer, recorder);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&recorder);
        return 0;
}

void recorder_free(Recorder *recorder) {
        sd_event_source_disable_unref(recorder->timer);
        g_clear_pointer(&recorder->mailbox, mailbox_free);
        g_clear_pointer(&recorder->rewind, rewind_free);
        g_clear_pointer(&recorder->recording, recording_unref);
        g_ptr_array_unref(recorder->tracks);
        g_free(recorder);
}
