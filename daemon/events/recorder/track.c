#include "daemon/events/recorder/track.h"

#define TRACK_SIZE_MAX (256 * MIB) /* over all CPUs */
#define RING_RECORDS_MIN 8
#define RECORD_HEAD_SIZE (2 * KIB)

TrackSizes track_sizes(const Config *config) {
        size_t stack = config->recorder_stack_size & ~(sizeof(uint64_t) - 1);
        size_t ring = MAX(MIN(config->recorder_size, TRACK_SIZE_MAX / cpu_count_online()),
                          RING_RECORDS_MIN * (RECORD_HEAD_SIZE + stack));

        return (TrackSizes){ UINT64_C(1) << g_bit_storage(ring - 1), stack };
}

Track *track_new(const char *name) {
        Track *track = g_new(Track, 1);

        *track = (Track){ g_strdup(name), .last_rings = g_ptr_array_new_with_free_func(g_free) };
        return track;
}

void track_free(Track *track) {
        g_clear_pointer(&track->stream, stream_free);
        g_ptr_array_unref(track->last_rings);
        g_free(track->name);
        g_free(track);
}

int track_start(Track *track, StreamSet *streams, const Tap *tap, Error *error) {
        return stream_open(streams, &(StreamSpec){ track->name, tap->attr, tap->ring_size, tap->fds },
                           &track->stream, error);
}

/* Of StreamCopy, which the array does not free. */
static GPtrArray *copy_rings(const Track *track) {
        GPtrArray *copies = g_ptr_array_new();

        for (unsigned cpu = 0, n_cpus = cpu_count_possible(); track->stream && cpu < n_cpus; cpu++) {
                g_autofree StreamCopy *copy = stream_copy(track->stream, cpu);

                if (copy && (copy->ring.end > 0 || copy->overwritten))
                        g_ptr_array_add(copies, g_steal_pointer(&copy));
        }
        return copies;
}

void track_stop(Track *track) {
        g_autoptr(GPtrArray) copies = copy_rings(track);

        if (copies->len > 0)
                g_ptr_array_set_size(track->last_rings, 0);
        g_ptr_array_extend(track->last_rings, copies, NULL, NULL);
        g_clear_pointer(&track->stream, stream_free);
}

void track_rewind(const Track *track, Rewind *rewind) {
        g_autoptr(GPtrArray) copies = copy_rings(track);

        FOREACH_POINTER (const StreamCopy, last, track->last_rings) {
                StreamCopy *again = g_memdup2(last, sizeof(StreamCopy) + last->ring.size);

                again->ring.data = (const uint8_t *) again->words;
                g_ptr_array_add(copies, again);
        }
        FOREACH_POINTER (StreamCopy, copy, copies)
                rewind_add(rewind, track->name, copy);
}
