#include <malloc.h>

#include "daemon/status/status.h"
#include "daemon/store/intake.h"
#include "daemon/store/snapshot.h"
#include "daemon/store/writer.h"

STATUS_COUNTER(store, samples, "Samples stored since perfd started");
STATUS_GAUGE(store, recent_bytes, "Memory of the newest samples");
STATUS_GAUGE(store, budget_bytes, "Memory that the newest samples may take before they move on to history");

/* With the collector's delay and a commit on top, a crash costs less than 10 s. */
#define JOURNAL_PERIOD (6500 * NSEC_PER_MSEC)

#define BUDGET_BASE (1280 * KIB)
#define BUDGET_PER_HZ (10 * KIB)
#define BUDGET_MAX (128 * MIB)
/* At the peak, two heads are full and one of them is being sealed. More CPUs than this fill theirs sooner.
 */
#define BUDGET_CPUS_MAX 40u

typedef struct SampledEvent {
        Event event;
        /* Coverage comes in slivers, so that of the current second is gathered here. */
        Second second;
        uint64_t covered, lost;
} SampledEvent;

struct Store {
        Shelf shelf;
        Writer *writer;
        StoreSource source;

        Intake intake;
        uint32_t n_heads;
        VECTOR(SampledEvent) events;
        Cells open_cells;
        Second now;
        nsec_t next_checkpoint;
};

Shelf *store_shelf(Store *store) {
        return &store->shelf;
}

void store_set_source(Store *store, StoreSource source) {
        store->source = source;
}

void store_catch_up(Store *store, bool with_counters) {
        if (store->source.catch_up)
                store->source.catch_up(store->source.userdata, with_counters);
}

static bool coverage_cell(Store *store, const SampledEvent *sampled, Cell *ret) {
        if (sampled->covered == 0 && sampled->lost == 0)
                return false;

        *ret = (Cell){
                .kind = CELL_COVERAGE,
                .event = intake_event(&store->intake, sampled->event.name, sampled->event.unit),
                .time = sampled->second,
                .figures = { sampled->covered, sampled->lost },
        };
        return true;
}

static void flush_coverage(Store *store, SampledEvent *sampled) {
        Cell cell;

        if (coverage_cell(store, sampled, &cell))
                intake_add_cell(&store->intake, &cell);
        sampled->covered = sampled->lost = 0;
}

static void publish(Store *store, bool checkpoint) {
        Shelf *shelf = &store->shelf;
        Cell cell;

        store->open_cells.n = 0;
        VECTOR_FOREACH (sampled, &store->events)
                if (checkpoint)
                        flush_coverage(store, sampled);
                else if (coverage_cell(store, sampled, &cell))
                        vector_push(&store->open_cells, cell);
        status_set(&store_recent_bytes, intake_bytes(&store->intake));

        SHELF_LOCK(shelf);
        HeadView *open = &shelf->heads.items[shelf->heads.n - 1];
        status_add(&store_samples, store->intake.view.size.ticks - open->size.ticks);
        open->size = store->intake.view.size;
        shelf->now = store->now;

        Cells published = store->open_cells;
        store->open_cells = shelf->open_cells;
        shelf->open_cells = published;

        if (checkpoint)
                shelf->checkpoint = open->size;
}

static void open_head(Store *store) {
        intake_open(&store->intake, store->shelf.budget);
        store->n_heads++;

        SHELF_LOCK(&store->shelf);
        vector_push(&store->shelf.heads, store->intake.view);
        store->shelf.checkpoint = HEAD_SIZE_EMPTY;
        shelf_wake_writer(&store->shelf);
}

static void rotate(Store *store) {
        publish(store, true);
        intake_close(&store->intake);
        open_head(store);
        shelf_trim(&store->shelf);
}

static void make_room(Store *store) {
        if (G_UNLIKELY(intake_is_full(&store->intake)))
                rotate(store);
}

int store_open_sized(const Config *config, unsigned n_cpus, Store **ret, Error *error) {
        g_autoptr(Store) store = g_new0(Store, 1);
        size_t budget = MIN(BUDGET_BASE + BUDGET_PER_HZ * MIN(n_cpus, BUDGET_CPUS_MAX) * config->frequency,
                            BUDGET_MAX);

        /* Left to itself glibc raises this after one big query, and then keeps what the next ones free. */
        mallopt(M_MMAP_THRESHOLD, 128 * KIB);

        shelf_init(&store->shelf, config, budget);
        status_set(&store_budget_bytes, budget);
        open_head(store);
        store_add_event(store, "cpu", "nanoseconds");

        int r = writer_start(&store->shelf, &store->writer, error);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&store);
        return 0;
}

int store_open(const Config *config, Store **ret, Error *error) {
        return store_open_sized(config, MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), ret, error);
}

void store_free(Store *store) {
        if (!store)
                return;

        publish(store, true);
        if (store->writer)
                writer_stop(store->writer);

        intake_close(&store->intake);
        shelf_clear(&store->shelf);
        vector_clear(&store->events);
        vector_clear(&store->open_cells);
        g_free(store);
}

void store_reload(Store *store, const Config *config) {
        shelf_configure(&store->shelf, config);
}

unsigned store_add_event(Store *store, const char *name, const char *unit) {
        VECTOR_FOREACH (sampled, &store->events)
                if (g_str_equal(sampled->event.name, name))
                        return sampled - store->events.items;

        Event event = { g_strdup(name), g_strdup(unit) };
        vector_push(&store->events, (SampledEvent){ event });

        SHELF_LOCK(&store->shelf);
        g_ptr_array_add(store->shelf.events, event.name);
        g_ptr_array_add(store->shelf.events, event.unit);
        return store->events.n - 1;
}

void store_add_sample(Store *store, const Sample *sample) {
        if (sample->stored.head == 0)
                make_room(store);
        intake_add_sample(&store->intake, sample, &store->events.items[sample->event].event);
}

StoredStack store_add_stack(Store *store, const Sample *sample) {
        make_room(store);
        return (StoredStack){ store->n_heads, intake_stack(&store->intake, sample) };
}

bool store_has_stack(Store *store, StoredStack stack) {
        make_room(store);
        return stack.head == store->n_heads;
}

static SampledEvent *gather_coverage(Store *store, unsigned event, Second second) {
        SampledEvent *sampled = &store->events.items[event];

        if (sampled->second != second) {
                make_room(store);
                flush_coverage(store, sampled);
                sampled->second = second;
        }
        return sampled;
}

void store_add_lost(Store *store, unsigned event, nsec_t time, uint64_t n) {
        gather_coverage(store, event, second_of(time))->lost += n;
}

/* The store's clock is the cpu event's coverage, so that it is always that of the data. */
static void advance_clock(Store *store, Second now) {
        bool new_period = store->now != 0 && store->now / HEAD_PERIOD != now / HEAD_PERIOD;

        store->now = now;
        if (new_period)
                rotate(store);
}

void store_add_coverage(Store *store, unsigned event, nsec_t from, nsec_t until) {
        until = MIN(until, SECOND_MAX * NSEC_PER_SEC);

        /* More than a day at once is a stepped clock, not sampling. */
        for (from = MAX(from, MAX(until - NSEC_PER_DAY, 0)); from < until;) {
                Second second = second_of(from);
                nsec_t end = MIN(until, (second + 1) * NSEC_PER_SEC);

                if (event == EVENT_CPU)
                        advance_clock(store, second);
                gather_coverage(store, event, second)->covered += end - from;
                from = end;
        }
}

void store_add_counter(Store *store, const CounterReading *reading) {
        make_room(store);

        Cell cell = {
                .kind = CELL_COUNTER,
                .event = intake_event(&store->intake, reading->event, NULL),
                .cgroup = reading->cgroup ? intake_cgroup(&store->intake, reading->cgroup) : 0,
                .cpu = reading->cgroup ? 0 : reading->cpu,
                .flags = reading->estimated ? COUNTER_ESTIMATED : 0,
                .time = second_of(reading->time - 1),
                .figures = { reading->raw, reading->running > 0 ? reading->value : 0, reading->enabled,
                             reading->running },
        };
        intake_add_cell(&store->intake, &cell);
}

void store_add_usage(Store *store, const CgroupUsage *usage) {
        make_room(store);

        Cell cell = {
                .kind = CELL_USAGE,
                .cgroup = intake_cgroup(&store->intake, usage->cgroup),
                .flags = (usage->limit_millicores >= 0 ? USAGE_HAS_LIMIT : 0) |
                         (usage->throttled >= 0 ? USAGE_HAS_THROTTLED : 0) |
                         (usage->pressure >= 0 ? USAGE_HAS_PRESSURE : 0),
                .time = second_of(usage->time - 1),
                .figures = { MAX(usage->limit_millicores, 0), MAX(usage->throttled, 0),
                             MAX(usage->pressure, 0) },
        };
        intake_add_cell(&store->intake, &cell);
}

void store_publish(Store *store) {
        nsec_t now = clock_now(CLOCK_MONOTONIC_COARSE);
        bool checkpoint = now >= store->next_checkpoint;

        make_room(store);
        publish(store, checkpoint);
        if (checkpoint) {
                store->next_checkpoint = now + JOURNAL_PERIOD;

                SHELF_LOCK(&store->shelf);
                shelf_wake_writer(&store->shelf);
        }
}

void store_settle(Store *store) {
        Shelf *shelf = &store->shelf;

        make_room(store);
        publish(store, true);

        SHELF_LOCK(shelf);
        shelf_wake_writer(shelf);
        for (uint64_t round = shelf->rounds_asked; shelf->rounds_done < round;)
                pthread_cond_wait(&shelf->changed, &shelf->lock);
}
