#include <string.h>

#include "daemon/worker/elf/frame-state.h"
#include "daemon/worker/elf/trace.h"

#define STACK_ALIGNMENT 16
#define RETRIES_MAX 16
#define PROLOGUE_LENGTH 2
#define STEPS_BASE 4096
#define STEPS_PER_BYTE 4
#define CLONE_DISTANCE_MAX 32 /* from the system call to the new thread's code */
#define RESYNC_DISTANCE 64 /* after which decoding from a wrong byte has all but surely fallen into step */

typedef struct Path {
        FrameState frame;
        uint64_t address, function;
        uint64_t call_end; /* of the latest call; 0 if there was none */
        int64_t call_frame_size;
        uint64_t syscall; /* since that call */
        bool fell_from_call, had_frame, is_case, is_outermost;
} Path;

typedef struct Visit {
        TracedRow row;
        Value sp, record;
        bool is_clone;
} Visit;

typedef enum Verdict {
        VERDICT_GO_ON,
        VERDICT_PATH_ENDS,
        VERDICT_NO_RETURN, /* the latest call was the last thing in its function */
        VERDICT_REFUTED,
} Verdict;

typedef struct Tracer {
        const Text *text;
        Stretch stretch;
        GHashTable *rules;
        int64_t steps_left;

        GArray *visits;
        GHashTable *visited;   /* by address, the index of its visit plus one */
        GHashTable *dead_ends; /* the ends of calls that do not return */
        Path table;            /* at the latest jump through a table, whose cases are not followed */

        /* Of the trace that is under way. */
        GQueue paths;
        Path own_table;
        size_t first_visit;
        bool borne_out;
} Tracer;

static Visit *visit_at(const Tracer *tracer, uint64_t address) {
        size_t index = GPOINTER_TO_SIZE(g_hash_table_lookup(tracer->visited, GSIZE_TO_POINTER(address)));

        return index > 0 ? &g_array_index(tracer->visits, Visit, index - 1) : NULL;
}

static const TracedRule *intern_rule(GHashTable *rules, UnwindRule header, const RuleStep *steps) {
        size_t size = sizeof(TracedRule) + header.n_steps * sizeof(RuleStep);
        TracedRule *rule = g_malloc0(size);

        rule->header = header;
        memcpy(rule->steps, steps, header.n_steps * sizeof(RuleStep));
        g_autoptr(GBytes) bytes = g_bytes_new_take(rule, size);
        GBytes *known = g_hash_table_lookup(rules, bytes);
        if (!known)
                g_hash_table_add(rules, known = g_bytes_ref(bytes));
        return g_bytes_get_data(known, NULL);
}

static Value record_of(const FrameState *frame) {
        return frame_state_has_record(frame) ? frame->registers[frame->abi->fp] :
                                               (Value){ REGISTER_UNKNOWN };
}

static bool is_inside(const Tracer *tracer, uint64_t address) {
        return address >= tracer->stretch.start && address < tracer->stretch.end;
}

static bool is_as_at_entry(const FrameState *frame) {
        return value_equal(frame->registers[frame->abi->sp], (Value){ frame->abi->sp });
}

static bool is_ready_to_call(const FrameState *frame) {
        return frame_state_size(frame) % STACK_ALIGNMENT == 0 && frame_state_keeps(frame, frame->abi->link);
}

static void add_visit(Tracer *tracer, const Path *path, const Instruction *instruction) {
        const FrameState *frame = &path->frame;
        Visit visit = { { path->address, path->address + instruction->size, path->function },
                        frame->registers[frame->abi->sp],
                        record_of(frame) };
        RuleStep steps[RULE_STEPS_MAX];

        if (is_inside(tracer, path->address)) {
                UnwindRule header =
                        path->is_outermost ? (UnwindRule){ RULE_OUTERMOST } : frame_state_rule(frame, steps);
                const TracedRule *last =
                        tracer->visits->len > 0 ?
                                g_array_index(tracer->visits, Visit, tracer->visits->len - 1).row.rule :
                                NULL;

                visit.row.rule =
                        last && memcmp(&last->header, &header, sizeof(header)) == 0 &&
                                        memcmp(last->steps, steps, header.n_steps * sizeof(RuleStep)) == 0 ?
                                last :
                                intern_rule(tracer->rules, header, steps);
        }
        g_array_append_val(tracer->visits, visit);
        g_hash_table_insert(tracer->visited, GSIZE_TO_POINTER(path->address),
                            GSIZE_TO_POINTER(tracer->visits->len));
}

static Verdict join(Tracer *tracer, const Path *path, const Visit *visit) {
        const FrameState *frame = &path->frame;

        if (path->fell_from_call || path->is_outermost)
                return VERDICT_PATH_ENDS;
        if (!value_equal(visit->sp, frame->registers[frame->abi->sp]) &&
            (visit->record.base == REGISTER_UNKNOWN || !value_equal(visit->record, record_of(frame))))
                return path->call_end && frame_state_size(frame) == path->call_frame_size &&
                                       value_equal(visit->sp, (Value){ frame->abi->sp }) ?
                               VERDICT_NO_RETURN :
                               VERDICT_REFUTED;

        tracer->borne_out |= visit < &g_array_index(tracer->visits, Visit, tracer->first_visit);
        return VERDICT_PATH_ENDS;
}

/* The thread that clone() starts gives up what it would need to return. */
static void notice_new_thread(Tracer *tracer, Path *path) {
        const FrameState *frame = &path->frame;
        const Abi *abi = frame->abi;

        if (path->is_outermost || !path->syscall || path->address - path->syscall > CLONE_DISTANCE_MAX)
                return;
        if (!(value_equal(frame->registers[abi->fp], (Value){ REGISTER_ZERO }) &&
              !frame_state_keeps(frame, abi->fp)) &&
            frame_state_keeps(frame, abi->link))
                return;

        for (uint64_t address = path->syscall; address <= path->address; address++) {
                Visit *visit = visit_at(tracer, address);

                if (visit && address < path->address)
                        visit->is_clone = true;
                else if (visit && visit->row.rule)
                        visit->row.rule =
                                intern_rule(tracer->rules, (UnwindRule){ RULE_OUTERMOST }, &(RuleStep){});
        }
        path->is_outermost = tracer->borne_out = true;
}

static void queue_path(Tracer *tracer, const Path *path, uint64_t address) {
        Path *copy = g_memdup2(path, sizeof(*path));

        /* What follows a call may be another function, or another branch with another frame. The paths
         * that surely get there go first. */
        copy->address = address;
        (path->fell_from_call ? g_queue_push_tail : g_queue_push_head)(&tracer->paths, copy);
}

static Verdict follow_call(Tracer *tracer, Path *path, const Instruction *call) {
        const Abi *abi = path->frame.abi;
        uint64_t next = path->address + call->size;
        int64_t size = frame_state_size(&path->frame);

        /* All the calls of a 64-bit function have one alignment, even where the compiler knew that it need
         * not be the standard one. */
        if (abi->word_size == 8 && !tracer->stretch.is_function && !path->is_outermost && path->call_end &&
            size >= 0 && path->call_frame_size >= 0 && (size - path->call_frame_size) % STACK_ALIGNMENT != 0)
                return VERDICT_NO_RETURN;
        tracer->borne_out |= is_ready_to_call(&path->frame);

        path->call_end = next;
        path->call_frame_size = size;
        path->syscall = 0;
        path->fell_from_call = true;
        if (call->target != next && is_inside(tracer, path->address) &&
            !g_hash_table_contains(tracer->dead_ends, GSIZE_TO_POINTER(next)))
                queue_path(tracer, path, next);
        return VERDICT_PATH_ENDS;
}

static Verdict follow_return(Tracer *tracer, const Path *path) {
        const FrameState *frame = &path->frame;
        bool has_lost_sp = frame->registers[frame->abi->sp].base != frame->abi->sp;

        /* Some libraries give any function as their entry point. A return straight after a call, with sp
         * never put back, is one that is not reached. */
        if (path->is_outermost)
                return has_lost_sp && path->address == path->call_end ? VERDICT_PATH_ENDS : VERDICT_REFUTED;
        if (has_lost_sp)
                return VERDICT_PATH_ENDS;
        if (is_as_at_entry(frame) && frame_state_keeps(frame, frame->abi->link)) {
                tracer->borne_out = true;
                return VERDICT_PATH_ENDS;
        }
        return path->call_end && frame_state_size(frame) == path->call_frame_size ? VERDICT_NO_RETURN :
                                                                                    VERDICT_REFUTED;
}

static Verdict follow_jump(Tracer *tracer, Path *path, const Instruction *jump) {
        bool is_tail_call =
                is_as_at_entry(&path->frame) &&
                (path->had_frame || (jump->n_effects > 0 && jump->effects[0].base == REGISTER_ZERO));

        if (path->is_outermost)
                return VERDICT_PATH_ENDS;
        if (is_tail_call && !is_inside(tracer, jump->target))
                tracer->borne_out = true;
        else if (jump->target) {
                if (is_tail_call && !tracer->stretch.is_function)
                        *path = (Path){ path->frame, .function = jump->target };
                queue_path(tracer, path, jump->target);
        } else if (!is_as_at_entry(&path->frame) && is_inside(tracer, path->address)) {
                /* The table may lead to all the function's calls and returns. A case proves nothing so. */
                tracer->borne_out |= !path->is_case && (is_ready_to_call(&path->frame) ||
                                                        frame_state_has_record(&path->frame));
                tracer->own_table = *path;
        }
        return VERDICT_PATH_ENDS;
}

/* Within a function, padding aligns loops and branches. Padding and then a growing stack is a prologue. */
static bool starts_next_function(const Tracer *tracer, const Path *path, Instruction instruction) {
        unsigned sp = path->frame.abi->sp;

        for (unsigned i = 0, at = 0; i < PROLOGUE_LENGTH && path->frame.abi->word_size == 8 &&
                                     path->address != path->call_end && instruction.flow == FLOW_NEXT;
             i++) {
                FOREACH_ARRAY (effect, instruction.effects, instruction.n_effects)
                        if (effect->kind == EFFECT_SET && effect->operand == sp && effect->base == sp)
                                return effect->offset < 0;
                at += instruction.size;
                if (!arch_decode(tracer->text, path->address + at, &instruction))
                        break;
        }
        return false;
}

static Verdict step(Tracer *tracer, Path *path) {
        Instruction instruction;

        const Visit *visit = visit_at(tracer, path->address);
        if (visit)
                return join(tracer, path, visit);
        if (path->fell_from_call && !is_inside(tracer, path->address))
                return VERDICT_PATH_ENDS;
        if (tracer->steps_left-- <= 0 || !arch_decode(tracer->text, path->address, &instruction))
                return tracer->steps_left >= 0 &&
                                       (path->fell_from_call || !is_inside(tracer, path->address)) ?
                               VERDICT_PATH_ENDS :
                               VERDICT_REFUTED;
        if (path->fell_from_call && (path->is_outermost ? instruction.flow == FLOW_PADDING :
                                                          starts_next_function(tracer, path, instruction)))
                return VERDICT_PATH_ENDS;

        add_visit(tracer, path, &instruction);
        if (!frame_state_apply(&path->frame, &instruction) && !tracer->stretch.is_function &&
            !path->is_outermost)
                return path->call_end ? VERDICT_NO_RETURN : VERDICT_REFUTED;
        notice_new_thread(tracer, path);
        path->had_frame |= !is_as_at_entry(&path->frame);
        path->fell_from_call &= instruction.flow == FLOW_PADDING;

        switch (instruction.flow) {
        case FLOW_CALL:
                return follow_call(tracer, path, &instruction);
        case FLOW_RETURN:
                return follow_return(tracer, path);
        case FLOW_JUMP:
                return follow_jump(tracer, path, &instruction);
        case FLOW_TRAP:
                return VERDICT_PATH_ENDS;
        case FLOW_BRANCH:
                queue_path(tracer, path, instruction.target);
                break;
        case FLOW_SYSCALL:
                if (path->is_outermost)
                        return VERDICT_PATH_ENDS;
                path->syscall = path->address;
                break;
        default:
                break;
        }

        /* Code does not run off the end of its symbol; it has exited by then. */
        path->address += instruction.size;
        return path->address == tracer->stretch.end && !tracer->stretch.starts_blind &&
                               (instruction.flow == FLOW_SYSCALL || path->is_outermost) ?
                       VERDICT_PATH_ENDS :
                       VERDICT_GO_ON;
}

static Verdict trace_once(Tracer *tracer, const Path *start, bool is_sure) {
        Verdict verdict = VERDICT_PATH_ENDS;

        tracer->first_visit = tracer->visits->len;
        tracer->borne_out = is_sure;
        tracer->own_table = tracer->table;
        queue_path(tracer, start, start->address);

        while (verdict == VERDICT_PATH_ENDS && tracer->paths.length > 0) {
                g_autofree Path *path = g_queue_pop_head(&tracer->paths);

                while ((verdict = step(tracer, path)) == VERDICT_GO_ON)
                        continue;
                /* The case of a table cannot tell this from a wrong guess at its frame. */
                if (verdict == VERDICT_NO_RETURN && start->is_case)
                        verdict = VERDICT_REFUTED;
                else if (verdict == VERDICT_NO_RETURN)
                        g_hash_table_add(tracer->dead_ends, GSIZE_TO_POINTER(path->call_end));
        }
        g_queue_clear_full(&tracer->paths, g_free);

        if (verdict == VERDICT_PATH_ENDS && tracer->borne_out) {
                tracer->table = tracer->own_table;
                return verdict;
        }

        for (size_t i = tracer->first_visit; i < tracer->visits->len; i++)
                g_hash_table_remove(tracer->visited,
                                    GSIZE_TO_POINTER(g_array_index(tracer->visits, Visit, i).row.start));
        g_array_set_size(tracer->visits, tracer->first_visit);
        return verdict == VERDICT_NO_RETURN ? verdict : VERDICT_REFUTED;
}

static bool trace_from(Tracer *tracer, const Path *start, bool is_sure) {
        Verdict verdict = VERDICT_NO_RETURN;

        for (unsigned i = 0; i < RETRIES_MAX && verdict == VERDICT_NO_RETURN; i++)
                verdict = trace_once(tracer, start, is_sure);
        return verdict == VERDICT_PATH_ENDS;
}

static bool trace_function(Tracer *tracer, uint64_t address, bool is_outermost) {
        Path path = { .address = address, .function = address, .is_outermost = is_outermost };

        frame_state_init(&path.frame, tracer->text->abi);
        return trace_from(tracer, &path,
                          is_outermost || (tracer->stretch.is_function && address == tracer->stretch.start));
}

static bool trace_case(Tracer *tracer, uint64_t address) {
        Path path = { tracer->table.frame, address, tracer->table.function, .had_frame = true,
                      .is_case = true };

        return tracer->table.address != 0 && trace_from(tracer, &path, tracer->stretch.is_function);
}

/* Tries each block that no trace has reached: as a case of the latest table, then as a function. */
static void sweep(Tracer *tracer) {
        const Stretch *stretch = &tracer->stretch;
        uint64_t in_step = stretch->start + (stretch->starts_blind ? RESYNC_DISTANCE : 0);
        bool starts_block = !stretch->starts_blind;
        Instruction instruction;

        for (uint64_t address = stretch->start; address < stretch->end && tracer->steps_left > 0;) {
                const Visit *visit = visit_at(tracer, address);

                if (visit) {
                        address = visit->row.end;
                        starts_block = true;
                } else if (!arch_decode(tracer->text, address, &instruction)) {
                        address++;
                        starts_block = false;
                } else if (instruction.flow == FLOW_PADDING || instruction.flow == FLOW_TRAP) {
                        address += instruction.size;
                        starts_block |= instruction.flow == FLOW_TRAP;
                } else if (!starts_block || address < in_step ||
                           !(trace_case(tracer, address) || trace_function(tracer, address, false))) {
                        address += instruction.size;
                        starts_block = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_RETURN;
                }
        }
}

static int visit_compare(const void *a, const void *b) {
        return CMP(((const Visit *) a)->row.start, ((const Visit *) b)->row.start);
}

static GArray *merge_visits(Tracer *tracer) {
        GArray *rows = g_array_new(false, false, sizeof(TracedRow));
        TracedRow *last = NULL;

        g_array_sort(tracer->visits, visit_compare);
        FOREACH_ARRAY (visit, (Visit *) tracer->visits->data, tracer->visits->len) {
                TracedRow row = visit->row;

                if (!row.rule || (last && row.start < last->end))
                        continue;
                if (visit->is_clone && row.rule->header.kind == RULE_CALL) {
                        UnwindRule header = row.rule->header;

                        header.kind = RULE_CLONE;
                        row.rule = intern_rule(tracer->rules, header, row.rule->steps);
                }

                if (last && last->end == row.start && last->rule == row.rule &&
                    last->function == row.function)
                        last->end = row.end;
                else {
                        g_array_append_val(rows, row);
                        last = &g_array_index(rows, TracedRow, rows->len - 1);
                }
        }
        return rows;
}

GArray *trace_stretch(const Text *text, Stretch stretch, uint64_t entry_point, GHashTable *rules) {
        g_autoptr(GArray) visits = g_array_new(false, false, sizeof(Visit));
        g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL),
                              dead_ends = g_hash_table_new(NULL, NULL);
        Tracer tracer = {
                .text = text,
                .stretch = stretch,
                .rules = rules,
                .steps_left = STEPS_BASE + STEPS_PER_BYTE * (int64_t) (stretch.end - stretch.start),
                .visits = visits,
                .visited = visited,
                .dead_ends = dead_ends,
        };

        if (is_inside(&tracer, entry_point))
                trace_function(&tracer, entry_point, true);
        sweep(&tracer);
        return merge_visits(&tracer);
}
