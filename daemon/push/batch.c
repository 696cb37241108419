#include "daemon/push/batch.h"
#include "daemon/api/encode/compress.h"
#include "daemon/api/encode/pprof.h"
#include "daemon/push/push.pb-c.h"

#define PROFILE_SAMPLES_MAX 16000
#define PROFILE_SIZE_MAX (3 * MIB) /* 4 MiB, less room for what the server adds */
#define LABELS_MAX 24              /* 30, less __name__ and those that the server adds */
#define LABEL_VALUE_MAX 2048
#define BODY_SIZE_GOAL MIB

void batch_free(Batch *batch) {
        g_ptr_array_unref(batch->bodies);
        g_free(batch);
}

static int selection_of_range(Store *store, nsec_t from, nsec_t until, Selection **ret, Error *error) {
        int r = selection_parse(store, (Parameter[]){ { "by", "" }, { "top", "0" } }, 2, until, ret, error);
        if (r < 0)
                return r;

        (*ret)->from = from;
        (*ret)->until = until;
        (*ret)->limit = SIZE_MAX;
        return 0;
}

uint64_t store_count_samples(Store *store, nsec_t from, nsec_t until) {
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Groups) groups = NULL;

        if (selection_of_range(store, from, until, &selection, NULL) < 0 ||
            query_groups(store, selection, &groups, NULL) < 0)
                return 0;
        return groups->extent.total.samples;
}

static void label_free(void *p) {
        g_free(((Pusher__Label *) p)->value);
        g_free(p);
}

static void labels_add(GPtrArray *labels, GString *key, const char *name, const char *value) {
        Pusher__Label label = PUSHER__LABEL__INIT;
        const char *end;

        g_utf8_validate(value, MIN(strlen(value), LABEL_VALUE_MAX), &end);
        label.name = (char *) name;
        label.value = g_strndup(value, end - value);
        g_ptr_array_add(labels, g_memdup2(&label, sizeof(label)));
        g_string_append_printf(key, "%s=%s\xff", name, label.value);
}

/* Only the labels that were asked for, not all that follow from them. */
static GPtrArray *labels_pick(const LabelSet *set, char **names, GString *key) {
        GPtrArray *labels = g_ptr_array_new_with_free_func(label_free);

        labels_add(labels, key, "__name__", "process_cpu");
        STRV_FOREACH (name, names) {
                const char *value = label_set_get(set, *name);

                if (value && *value)
                        labels_add(labels, key, *name, value);
                else if (strcmp(*name, "service_name") == 0)
                        labels_add(labels, key, *name, "unknown");
        }
        return labels;
}

static void body_add_series(GString *body, const GPtrArray *labels, GBytes *pprof) {
        g_autoptr(GBytes) packed = bytes_compress(pprof, CODING_GZIP);
        g_autofree char *id = g_uuid_string_random();
        Pusher__Profile profile = PUSHER__PROFILE__INIT;
        Pusher__Series series = PUSHER__SERIES__INIT;
        Pusher__Request request = PUSHER__REQUEST__INIT;

        profile.raw_profile.data = (uint8_t *) g_bytes_get_data(packed, &profile.raw_profile.len);
        profile.id = id;
        series.labels = (Pusher__Label **) labels->pdata;
        series.n_labels = labels->len;
        series.samples = (Pusher__Profile *[]){ &profile };
        series.n_samples = 1;
        request.series = (Pusher__Series *[]){ &series };
        request.n_series = 1;
        message_append(body, &request.base);
}

static void batch_fill(Batch *batch, const Profile *profile, char **names) {
        g_autoptr(GHashTable) n_parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        PprofPart part = { .samples_max = PROFILE_SAMPLES_MAX, .size_max = PROFILE_SIZE_MAX };
        GString *body = NULL;

        while (part.next_node < profile->n_nodes) {
                GString *key = g_string_new(NULL);
                g_autoptr(GPtrArray) labels =
                        labels_pick(&profile->groups[profile->nodes[part.next_node].group], names, key);

                /* The server takes profiles of one series and one time for copies of each other. */
                size_t n = GPOINTER_TO_SIZE(g_hash_table_lookup(n_parts, key->str));
                g_hash_table_insert(n_parts, g_string_free(key, false), GSIZE_TO_POINTER(n + 1));
                part.time = batch->from + (nsec_t) n * NSEC_PER_MSEC;

                g_autoptr(GBytes) pprof = profile_to_pprof_part(profile, &part);
                body = body ?: g_string_new(NULL);
                body_add_series(body, labels, pprof);
                if (body->len >= BODY_SIZE_GOAL || part.next_node == profile->n_nodes)
                        g_ptr_array_add(batch->bodies, g_string_free_to_bytes(g_steal_pointer(&body)));
        }
}

int batch_build(Store *store, nsec_t from, nsec_t until, char **labels, Batch **ret, Error *error) {
        g_autoptr(Selection) selection = NULL;
        g_autoptr(Profile) profile = NULL;

        if (g_strv_length(labels) > LABELS_MAX)
                return error_set(error, EINVAL,
                                 "Pyroscope takes %d labels, and [push] labels and [labels] make %u",
                                 LABELS_MAX, g_strv_length(labels));

        int r = selection_of_range(store, from, until, &selection, error);
        if (r < 0)
                return r;

        selection->binaries = selection->lines = true;
        STRV_FOREACH (label, labels)
                selection_group_by(selection, *label);

        r = query_profile(store, selection, 0, &profile, error);
        if (r < 0)
                return r;

        Batch *batch = g_new(Batch, 1);
        *batch = (Batch){
                profile->extent.from,          profile->extent.until,
                profile->extent.resolution,    profile->extent.total.samples,
                profile->extent.lacks_history, g_ptr_array_new_with_free_func((GDestroyNotify) g_bytes_unref)
        };
        batch_fill(batch, profile, labels);

        *ret = batch;
        return 0;
}
