#include <malloc.h>
#include <semaphore.h>

#include "daemon/query/context.h"
#include "daemon/status/status.h"
#include "daemon/store/dictionary.h"
#include "daemon/store/names.h"

#define QUERIES_AT_ONCE 4

STATUS_COUNTER(store, queries, "Queries that were started");
STATUS_COUNTER(store,
               refused_queries,
               "Queries that were refused for their time or memory, or for too many at once");

static sem_t turns;

__attribute__((constructor)) static void context_setup(void) {
        sem_init(&turns, 0, QUERIES_AT_ONCE);
}

static bool wait_for_turn(void) {
        struct timespec deadline = {};

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += QUERY_TIME_BUDGET / NSEC_PER_SEC / 2;
        return TEMP_FAILURE_RETRY(sem_clockwait(&turns, CLOCK_MONOTONIC, &deadline)) == 0;
}

static bool refuse(Query *query, int r) {
        status_add(&store_refused_queries, 1);
        return query_note(query, r);
}

int query_begin(Query *query, Store *store, Error *error) {
        store_catch_up(store, false);
        *query = (Query){ .error = error, .admitted = wait_for_turn(), .arena = arena_new() };
        query->deadline = clock_now(CLOCK_MONOTONIC_COARSE) + QUERY_TIME_BUDGET;
        query->bytes_before = vector_thread_bytes();
        query->reader.database = &query->snapshot.database;
        status_add(&store_queries, 1);
        vector_use_huge_pages(true);

        if (query->admitted)
                query_note_read(query, snapshot_take(store, &query->snapshot));
        else
                refuse(query,
                       error_set(error, EBUSY, "%d other queries are running; try again", QUERIES_AT_ONCE));
        return query->failure;
}

void query_clear(Query *query) {
        table_clear(&query->names);
        table_clear(&query->locations);
        table_clear(&query->frames);
        part_reader_clear(&query->reader);
        snapshot_clear(&query->snapshot);
        g_clear_pointer(&query->arena, arena_free);
        vector_use_huge_pages(false);
        malloc_trim(0);
        if (query->admitted)
                sem_post(&turns);
}

bool query_note(Query *query, int r) {
        if (r < 0 && query->failure == 0)
                query->failure = r;
        return query->failure == 0;
}

bool query_note_read(Query *query, int r) {
        if (r >= 0 || query->failure < 0)
                return query->failure == 0;

        if (r == -EBADMSG)
                snapshot_report_damage(&query->snapshot);
        return query_note(query, error_set(query->error, EIO, "cannot read history: %s%s",
                                           query->snapshot.database.error.message,
                                           r == -EBADMSG ? ". It is being set aside; try again" : ""));
}

bool query_may_take(Query *query, size_t bytes) {
        if (query->failure < 0)
                return false;

        int64_t taken = vector_thread_bytes() - query->bytes_before + (int64_t) arena_bytes(query->arena);
        if (bytes > QUERY_MEMORY_BUDGET || taken > (int64_t) (QUERY_MEMORY_BUDGET - bytes))
                return refuse(query,
                              error_set(query->error, E2BIG,
                                        "the query needs more than its %u MiB of memory; ask for a shorter "
                                        "range, fewer groups or a narrower selection",
                                        (unsigned) (QUERY_MEMORY_BUDGET / MIB)));
        if (clock_now(CLOCK_MONOTONIC_COARSE) > query->deadline)
                return refuse(query,
                              error_set(query->error, ETIMEDOUT,
                                        "the query needs more than its %u s; ask for a shorter range or a "
                                        "narrower selection",
                                        (unsigned) (QUERY_TIME_BUDGET / NSEC_PER_SEC)));
        return true;
}

static MetName *meet_name(Query *query, const Source *source, NameId id) {
        MetName *met =
                table_get(&query->names, (&(MetName){ source->number, id }), offsetof(MetName, bytes));
        Span bytes = {};

        if (met->bytes.data || query->failure < 0)
                return met;

        if (!source->head)
                query_note_read(query, dictionary_read(&query->snapshot.database, id, &bytes));
        else if (id != 0)
                bytes = head_name(source->head, id);
        met->bytes = (Span){ arena_copy(query->arena, bytes.data, bytes.size), bytes.size };
        return met;
}

static bool check_name(Query *query, bool decoded) {
        return decoded || query_note_read(query, database_damaged(&query->snapshot.database, "a name"));
}

const char *query_event_name(Query *query, const Source *source, NameId id, const char **ret_unit) {
        const char *name, *unit;

        if (!check_name(query, name_decode_event(meet_name(query, source, id)->bytes, &name, &unit)))
                name = unit = "";
        if (ret_unit)
                *ret_unit = unit;
        return name;
}

const CgroupLabels *query_cgroup(Query *query, const Source *source, NameId id) {
        static const CgroupLabels none;

        if (id == 0)
                return &none;

        MetName *met = meet_name(query, source, id);
        if (!met->cgroup) {
                CgroupLabels *cgroup = arena_array(query->arena, CgroupLabels, 1);

                check_name(query, name_decode_cgroup(met->bytes, cgroup));
                met->cgroup = cgroup;
        }
        return met->cgroup;
}

static void read_task_name(Query *query, const Source *source, NameId id, NameKind kind, TaskLabels *task) {
        if (id != 0)
                check_name(query, name_decode_task(meet_name(query, source, id)->bytes, kind, task));
}

Subject query_subject(Query *query, const Source *source, const Task *task, uint32_t cpu) {
        Subject subject = {
                .cgroup = query_cgroup(query, source, task->cgroup),
                .task = { .pid = task->pid,
                          .nspid = task->nspid,
                          .uid = ID_UNKNOWN,
                          .started = task->started },
                .cpu = cpu,
                .missing = task->missing,
                .host_labels = query->snapshot.labels,
        };

        read_task_name(query, source, task->program, NAME_PROGRAM, &subject.task);
        read_task_name(query, source, task->thread, NAME_THREAD, &subject.task);
        read_task_name(query, source, task->namespaces, NAME_NAMESPACES, &subject.task);
        return subject;
}

static uint32_t intern_frame(Query *query, Frame *frame) {
        bool by_binary = query->identity == FRAMES_BY_BINARY;

        if (!query->lines)
                frame->line = 0;
        if (!query->lines && !by_binary)
                frame->source = NULL;
        if (!by_binary)
                frame->build_id = NULL;

        if (query->identity == FRAMES_BY_FILE)
                frame->key = frame_function_key(frame) & ~FUNCTION_IS_PLUMBING;
        else
                frame->key = hash_string((frame->kind == FRAME_KERNEL) << 1 | (by_binary && frame->inlined),
                                         frame->name);
        if (frame->line > 0)
                frame->key = hash_mix(frame->key, frame->line);
        if (frame->source)
                frame->key = hash_string(frame->key, frame->source);
        if (by_binary)
                frame->key = hash_string(hash_string(frame->key, frame->file), frame->build_id);

        uint32_t index = table_intern(&query->frames, frame, sizeof(frame->key));
        Frame *known = &query->frames.items[index];
        if (known->file != frame->file &&
            !g_str_equal(basename(known->file ?: ""), basename(frame->file ?: "")))
                known->file = NULL;
        known->inlined &= frame->inlined;
        return index;
}

static uint32_t read_frame(Query *query, const Source *source, const Location *location) {
        Frame frame = { .line = location->line };

        if (!check_name(query, name_decode_frame(meet_name(query, source, location->function)->bytes,
                                                 NAME_FUNCTION, &frame) &&
                                       name_decode_frame(meet_name(query, source, location->module)->bytes,
                                                         NAME_MODULE, &frame)))
                return NONE;
        if (frame.kind == FRAME_PLUMBING && !query->plumbing)
                return NONE;
        return intern_frame(query, &frame);
}

uint32_t query_frame(Query *query, const Source *source, const Location *location) {
        /* A head has each location once, but the trees in history repeat them. */
        if (source->head)
                return read_frame(query, source, location);

        size_t n_before = query->locations.n;
        MetLocation *met = table_get(&query->locations, (&(MetLocation){ source->number, *location }),
                                     offsetof(MetLocation, frame));
        if (query->locations.n > n_before)
                met->frame = read_frame(query, source, location);
        return met->frame;
}
