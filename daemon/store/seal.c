/* Turns a head into parts that keep all of its detail. */
#include <xxhash.h>

#include "daemon/store/builder.h"
#include "daemon/store/names.h"

/* What the ticks or cells of one part have in common. */
typedef struct PartKey {
        uint32_t layer;
        NameId event;
        Second hour;
} PartKey;

typedef struct Sealer {
        History *history;
        const HeadView *view;
        Tree tree;

        /* By the head's NameId. The last two are for cgroups. */
        Numbers names, families, places;
        TABLE(PartKey) parts;
        Ranking order; /* of the ticks, then the cells, by part and by the place of their cgroup */
} Sealer;

static void sealer_clear(Sealer *sealer) {
        vector_clear(&sealer->names);
        vector_clear(&sealer->families);
        vector_clear(&sealer->places);
        table_clear(&sealer->parts);
        vector_clear(&sealer->order);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sealer, sealer_clear)

static uint32_t family_of(const CgroupLabels *cgroup) {
        const char *kin = cgroup->image ?: cgroup->service_name ?: cgroup->path ?: "";

        return ((uint32_t) XXH3_64bits(kin, strlen(kin)) & ~FAMILY_NAMELESS) |
               (cgroup->service_name ? 0 : FAMILY_NAMELESS);
}

static int store_names(Sealer *sealer) {
        const HeadSize *size = &sealer->view->size;
        History *history = sealer->history;
        g_auto(Ranking) cgroups = {};

        vector_zero(&sealer->names, size->names);
        vector_zero(&sealer->families, size->names);
        for (NameId id = 1; id < size->names; id++) {
                Span name = head_name(sealer->view->head, id);
                CgroupLabels cgroup = {};

                int r = dictionary_intern(&history->database, &history->names, name, size->until,
                                          &sealer->names.items[id]);
                if (r < 0)
                        return r;

                if (name.data[0] == NAME_CGROUP && name_decode_cgroup(name, &cgroup)) {
                        sealer->families.items[id] = family_of(&cgroup);
                        vector_push(&cgroups, (Ranked){ (uint64_t) sealer->families.items[id] << 32 |
                                                                sealer->names.items[id],
                                                        id });
                }
        }

        ranking_sort(&cgroups);
        vector_zero(&sealer->places, size->names);
        for (size_t i = 0; i < cgroups.n; i++)
                sealer->places.items[cgroups.items[i].index] = i + 1;
        return 0;
}

static void enlist(Sealer *sealer, PartKey key, NameId cgroup, uint32_t index) {
        key.hour = second_floor(key.hour, SECONDS_PER_HOUR);

        uint64_t part = table_intern(&sealer->parts, &key, sizeof(key));
        sealer->order.items[index] = (Ranked){ part << 32 | sealer->places.items[cgroup], index };
}

static void sort_records(Sealer *sealer) {
        const Head *head = sealer->view->head;
        const HeadSize *size = &sealer->view->size;

        vector_resize(&sealer->order, size->ticks + size->cells);
        for (uint32_t i = 0; i < size->ticks; i++) {
                const Task *task = &head->tasks[head->ticks[i].task];

                enlist(sealer, (PartKey){ LAYER_DETAIL, task->event, head->ticks[i].time }, task->cgroup, i);
        }
        for (uint32_t i = 0; i < size->cells; i++)
                enlist(sealer, (PartKey){ head->cells[i].kind, 0, head->cells[i].time },
                       head->cells[i].cgroup, size->ticks + i);
        ranking_sort(&sealer->order);
}

static uint32_t record_family(const Sealer *sealer, uint32_t index) {
        const Head *head = sealer->view->head;
        uint32_t n_ticks = sealer->view->size.ticks;

        return sealer->families.items[index < n_ticks ? head->tasks[head->ticks[index].task].cgroup :
                                                        head->cells[index - n_ticks].cgroup];
}

/* Writes the lot that starts at *next. */
static int write_lot(Sealer *sealer, Builder *builder, const Ranked **next) {
        const Ranked *first = *next, *end = sealer->order.items + sealer->order.n, *record = first;
        const HeadView *view = sealer->view;
        uint32_t family = record_family(sealer, first->index);
        bool has_ticks = builder->part.layer == LAYER_DETAIL;

        if (has_ticks) {
                builder_begin_tree(builder, &sealer->tree);
                builder_use_tasks(builder, view->head->tasks, view->size.tasks);
        }

        for (; record < end; record++) {
                if (record > first && record->key != record[-1].key &&
                    (record->key >> 32 != first->key >> 32 ||
                     record_family(sealer, record->index) != family ||
                     record - first > LOT_ROWS_MAX / (SECONDS_PER_HOUR / HEAD_PERIOD)))
                        break;

                if (has_ticks)
                        builder_add_row(builder, tick_to_row(&view->head->ticks[record->index]), family);
                else
                        builder_add_cell(builder, view->head->cells[record->index - view->size.ticks]);
        }
        *next = record;

        if (has_ticks)
                builder_end_tree(builder);
        return builder_write_lot(builder, family);
}

/* Writes the part that starts at *next. All parts of a head and hour get one range, and so expire together.
 */
static int write_part(Sealer *sealer, const Ranked **next) {
        const HeadSize *size = &sealer->view->size;
        uint64_t number = (*next)->key >> 32;
        const PartKey *key = &sealer->parts.items[number];
        g_auto(Builder) builder = {};
        int r;

        builder_init(&builder, sealer->history,
                     (Part){
                             .layer = key->layer,
                             .event = sealer->names.items[key->event],
                             .since = MAX(size->since, key->hour),
                             .until = MIN(size->until, key->hour + SECONDS_PER_HOUR),
                             .resolution = 1,
                     });
        builder.names = sealer->names.items;

        while (*next < sealer->order.items + sealer->order.n && (*next)->key >> 32 == number)
                if ((r = write_lot(sealer, &builder, next)) < 0)
                        return r;

        r = builder_finish(&builder);
        return r < 0 ? r : part_add(&sealer->history->database, &builder.part);
}

int history_seal(History *history, const HeadView *view) {
        g_auto(Sealer) sealer = { history, view, head_view_tree(view) };
        Database *database = &history->database;
        int r;

        if ((r = history_begin(history)) < 0 || (r = store_names(&sealer)) < 0)
                return r;

        sort_records(&sealer);
        for (const Ranked *next = sealer.order.items;
             sealer.order.n > 0 && next < sealer.order.items + sealer.order.n;)
                if ((r = write_part(&sealer, &next)) < 0)
                        return r;

        if ((r = database_run(database, "DELETE FROM journal WHERE head = ?", NUMBERS(view->head->id), NULL,
                              NULL)) < 0 ||
            (r = database_run(database, "UPDATE seam SET head = ?", NUMBERS(view->head->id), NULL, NULL)) <
                    0)
                return r;
        return database_commit(database);
}
