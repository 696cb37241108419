/* Decides what history gives up, and when: detail before time. */
#include "daemon/status/status.h"
#include "daemon/store/builder.h"

STATUS_COUNTER(history, details_dropped, "Hours that the size limit left with their summaries alone");
STATUS_COUNTER(history, summaries_folded, "Times that the size limit thinned an hour's summary");
STATUS_COUNTER(history, summaries_dropped, "Hours that the size limit left with their totals alone");
STATUS_COUNTER(history, hours_dropped, "Hours that the size limit removed before their time");

/* By then the last head with samples of an hour has been sealed. */
#define ROLL_UP_DELAY (HEAD_PERIOD + 100)

/* Percentages of the limit. Detail keeps the first until every summary has been folded. Nothing takes the
 * second from detail or from summaries, or a host whose totals fill the limit would have no stacks at all.
 */
#define DETAIL_SHARE 25
#define FLOOR_SHARE 5
/* Past this, it pays to look for names that are no longer used. */
#define NAMES_SHARE 30

#define LAYER_BIT(layer) (1u << (layer))
#define SUMMARIES (LAYER_BIT(LAYER_LABELS) | LAYER_BIT(LAYER_STACKS))
#define ALL_LAYERS (LAYER_BIT(LAYER_COUNT) - 1)

static int list_all(History *history, Parts *ret) {
        return parts_list(&history->database, 0, UINT32_MAX, ret);
}

static Second hour_of(const Part *part) {
        return second_floor(part->since, SECONDS_PER_HOUR);
}

/* The parts of a batch go together, or a query could take some of its detail for all of it. */
static Second end_of(const Part *part) {
        return part->batch == 0 ? part->until : hour_of(part) + SECONDS_PER_HOUR;
}

/* A clock that was set far ahead by mistake must not wipe history. So a jump, which looks just like a long
 * time switched off, is believed only once perfd has run beyond it for a while. */
static int64_t trusted_now(const Parts *parts, const Limits *limits) {
        int64_t probation = MIN(limits->retention / NSEC_PER_SEC, SECONDS_PER_HOUR), left = probation;

        /* The time that it would be, had that much running been in one piece. */
        for (size_t i = parts->n; i-- > 0;) {
                const Part *part = &parts->items[i];

                if (part->layer == LAYER_COVERAGE && part->since < limits->now &&
                    (left -= MIN(part->until, limits->now) - part->since) <= 0)
                        return MIN(limits->now, part->since - left + probation);
        }
        return 0;
}

/* Removes the parts, and with whole stretches of time the names that only they used. */
static int remove_parts(History *history, const Parts *parts, bool with_names) {
        int r = database_begin(&history->database);
        if (r < 0)
                return r;

        VECTOR_FOREACH (part, parts)
                if ((r = part_remove(&history->database, part)) < 0)
                        return r;
        if (with_names && (r = dictionary_expire(&history->database, &history->names)) < 0)
                return r;

        r = database_commit(&history->database);
        return r < 0 ? r : 1;
}

/* Each step below returns 1 if it did something, and 0 if it found nothing to do. */
static int expire(History *history, const Parts *parts, const Limits *limits) {
        int64_t cutoff = trusted_now(parts, limits) - limits->retention / NSEC_PER_SEC;
        g_auto(Parts) expired = {};

        VECTOR_FOREACH (part, parts)
                if (end_of(part) <= cutoff && (expired.n == 0 || hour_of(part) == hour_of(expired.items)))
                        vector_push(&expired, *part);
        return expired.n > 0 ? remove_parts(history, &expired, true) : 0;
}

static int roll_up(History *history, const Parts *parts, const Limits *limits, bool early) {
        VECTOR_FOREACH (part, parts) {
                bool over = hour_of(part) + SECONDS_PER_HOUR + ROLL_UP_DELAY <= limits->now ||
                            hour_of(part) > limits->now + SECONDS_PER_HOUR;

                if (part->batch == 0 && (over || early))
                        return history_roll_up(history, hour_of(part)) ?: 1;
        }
        return 0;
}

/* Removes these layers from the oldest batch that has any, if they take more than their share. */
static int
drop(History *history, const Parts *parts, uint32_t layers, uint64_t share, StatusFigure *counter) {
        g_auto(Parts) doomed = {};
        uint64_t bytes = 0;

        VECTOR_FOREACH (part, parts) {
                if (part->batch == 0 || !(layers & LAYER_BIT(part->layer)))
                        continue;

                bytes += part->bytes;
                if (doomed.n == 0 || doomed.items[0].batch == part->batch)
                        vector_push(&doomed, *part);
        }
        if (bytes <= share)
                return 0;

        status_add(counter, 1);
        history->lost_stacks = true;
        return remove_parts(history, &doomed, layers == ALL_LAYERS);
}

/* Folds so that a summary twice as old has been folded once more. */
static int fold(History *history, const Parts *parts, const Limits *limits) {
        const Part *chosen = NULL;
        int64_t most = -1;

        VECTOR_FOREACH (part, parts) {
                if (!(SUMMARIES & LAYER_BIT(part->layer)) || part->fold >= FOLD_MAX)
                        continue;

                int64_t claim = ABS((int64_t) limits->now - part->since) >> part->fold;
                if (claim > most) {
                        chosen = part;
                        most = claim;
                }
        }
        if (!chosen)
                return 0;

        status_add(&history_summaries_folded, 1);
        history->lost_stacks = true;
        return history_fold(history, chosen) ?: 1;
}

static int mark_frames(History *history, const Part *part, NameSet *used) {
        PartReader *reader = &history->reader;
        g_auto(Directory) entries = {};
        uint32_t tree = 0;

        int r = part_read_directory(reader, part, &entries);
        if (r < 0)
                return r;

        VECTOR_FOREACH (entry, &entries) {
                if (entry->tree == tree)
                        continue;

                tree = entry->tree;
                if ((r = part_read_tree(reader, part, entry)) < 0)
                        return r;
                FOREACH_ARRAY (location, reader->tree.tree.locations, reader->tree.tree.n_locations) {
                        table_intern(used, &location->function, sizeof(NameId));
                        table_intern(used, &location->module, sizeof(NameId));
                }
        }
        return history_pause(history);
}

/* Names go with their hour anyway. This finds those whose stacks went before it, by reading every tree. */
static int sweep_frames(History *history, const Parts *parts) {
        NameSet used = {};

        if (!history->lost_stacks)
                return 0;

        int r = database_begin(&history->database);
        VECTOR_FOREACH (part, parts)
                if (r >= 0 && layer_has_stacks(part->layer))
                        r = mark_frames(history, part, &used);
        if (r >= 0)
                r = dictionary_keep_frames(&history->database, &history->names, &used);
        table_clear(&used);
        if (r < 0 || (r = database_commit(&history->database)) < 0)
                return r;

        history->lost_stacks = false;
        return 1;
}

static int make_room(History *history, const Parts *parts, const Limits *limits) {
        /* The log, and what comes in before the next look, need space too. */
        uint64_t target = limits->max_size - MAX(limits->max_size / 16, 384 * KIB), percent = target / 100;
        uint64_t fresh = 0, all = 0;
        int64_t used;

        int r = database_used_bytes(&history->database, &used);
        if (r < 0 || (uint64_t) used <= target)
                return r;

        VECTOR_FOREACH (part, parts) {
                all += part->bytes;
                fresh += part->batch == 0 ? part->bytes : 0;
        }

        /* Where names take much of the space, a part's own bytes say little of what it costs. */
        bool crowded = (uint64_t) used > all + NAMES_SHARE * percent;
        uint64_t floor = crowded ? 0 : FLOOR_SHARE * percent;

        if ((fresh > DETAIL_SHARE * percent && (r = roll_up(history, parts, limits, true)) != 0) ||
            (r = drop(history, parts, LAYER_BIT(LAYER_DETAIL), DETAIL_SHARE * percent,
                      &history_details_dropped)) != 0 ||
            (r = fold(history, parts, limits)) != 0 ||
            (crowded && (r = sweep_frames(history, parts)) != 0) ||
            (r = drop(history, parts, LAYER_BIT(LAYER_DETAIL), floor, &history_details_dropped)) != 0 ||
            (crowded && (r = roll_up(history, parts, limits, true)) != 0) ||
            (r = drop(history, parts, SUMMARIES, floor, &history_summaries_dropped)) != 0 ||
            (r = drop(history, parts, ALL_LAYERS, 0, &history_hours_dropped)) != 0)
                return r;
        return roll_up(history, parts, limits, true);
}

static int take_step(History *history, const Limits *limits) {
        g_auto(Parts) parts = {};
        int r;

        if ((r = list_all(history, &parts)) < 0 || (r = expire(history, &parts, limits)) != 0 ||
            (r = make_room(history, &parts, limits)) != 0)
                return r;
        return roll_up(history, &parts, limits, false);
}

/* SQLite searches all its free pages for each one that it gives back, so they must not pile up. */
int history_maintain(History *history, const Limits *limits) {
        int r;

        while ((r = take_step(history, limits)) > 0) {
                do
                        r = history_journal(history) ?: database_shrink(&history->database);
                while (r > 0);
                if (r < 0)
                        break;
        }
        return r;
}
