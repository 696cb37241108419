#include "daemon/runtimes/v8/names.h"
#include "daemon/runtimes/v8/function.h"
#include "daemon/runtimes/v8/inlining.h"
#include "daemon/status/status.h"

#define BATCH_MAX 512
#define QUESTIONS_MAX 8192
#define CODES_SIZE_MAX (3 * MIB)
#define CODE_OVERHEAD 48
#define CODE_KEEP NSEC_PER_MINUTE
#define CODE_KEEP_CROWDED (2 * NSEC_PER_SEC)

#define BUILTIN_FILE "[v8]"

STATUS_COUNTER(runtimes, v8_unnamed, "Samples with a JavaScript function that could not be named");
STATUS_COUNTER(runtimes, v8_inlining_lost, "Samples with JavaScript whose inlined calls could not be read");

/* In one piece, since it is seldom in the CPU's cache. */
typedef struct KnownCode {
        nsec_t used; /* 0 has it dropped at the next sweep */
        uint32_t n_stretches, n_calls;
        V8Stretch stretches[]; /* then the calls */
} KnownCode;

static V8Call *code_calls(KnownCode *code) {
        return (V8Call *) (code->stretches + code->n_stretches);
}

static size_t code_size(const KnownCode *code) {
        return sizeof(*code) + code->n_stretches * sizeof(V8Stretch) + code->n_calls * sizeof(V8Call);
}

/* About a function, or about code. It names an address, so after one that failed because the function had
 * moved, a later sample asks another. */
typedef struct Question {
        uint64_t key, isolate;
        V8Sighting sighting;
        bool is_about_code;

        bool was_tried, is_answered;
        V8Function function;
        V8Inlining inlining;
} Question;

typedef enum QuestionState {
        QUESTION_NEW,
        QUESTION_OPEN,
        QUESTION_FAILED,
} QuestionState;

typedef struct Names {
        uint64_t serial;
        GHashTable *codes; /* KnownCode, by key */
        size_t codes_size;
        GHashTable *states; /* QuestionState, by the question's key */
        GArray *questions;  /* for the next batch */
        V8Lines *lines;     /* only for the batch that is being read */
} Names;

typedef struct Batch {
        V8Layout layout;
        V8Heap heap;
        V8Lines *lines;
        GArray *questions;
} Batch;

/* Each thread that runs JavaScript has an isolate of its own, with its own ids. */
static uint64_t isolate_of(const RuntimeWalk *walk) {
        const Names *names = walk->process->state;

        return names->serial << 32 | walk->space->thread->tid;
}

/* In the frame cache. The next key is for the function as an inlined one. */
static uint64_t function_key(uint64_t isolate, const V8Identity *identity) {
        return key_of_bytes(identity, sizeof(*identity), isolate);
}

static uint64_t code_key(uint64_t isolate, const V8Sighting *sighting) {
        return key_of_bytes(&sighting->code.optimization_id, sizeof(sighting->code.optimization_id),
                            function_key(isolate, &sighting->identity));
}

/* Returns whether an answer may come. */
static bool ask(RuntimeProcess *process, uint64_t isolate, const V8Sighting *sighting, bool is_about_code) {
        Names *names = process->state;
        uint64_t key = is_about_code ? code_key(isolate, sighting) ^ sighting->code.start :
                                       function_key(isolate, &sighting->identity) ^ sighting->shared;
        QuestionState state = GPOINTER_TO_UINT(g_hash_table_lookup(names->states, GSIZE_TO_POINTER(key)));

        if (state == QUESTION_FAILED || process->is_gone)
                return false;
        if (state == QUESTION_OPEN)
                return process->reading;
        if (g_hash_table_size(names->states) >= QUESTIONS_MAX || !runtime_want_read(process))
                return false;

        g_hash_table_insert(names->states, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(QUESTION_OPEN));
        g_array_append_vals(names->questions, &(Question){ key, isolate, *sighting, is_about_code }, 1);
        return true;
}

static void ask_unless_known(RuntimeProcess *process, uint64_t isolate, const V8Sighting *sighting) {
        const Names *names = process->state;

        if (!runtime_frame_is_kept(process, function_key(isolate, &sighting->identity)))
                ask(process, isolate, sighting, false);
        if (sighting->code.optimization_id &&
            !g_hash_table_contains(names->codes, GSIZE_TO_POINTER(code_key(isolate, sighting))))
                ask(process, isolate, sighting, true);
}

/* Returns whether the sample should wait. The rest of it is asked about too, to save a round trip a frame.
 */
static bool await(RuntimeWalk *walk, const V8Sighting *sighting, bool is_about_code) {
        if (!ask(walk->process, isolate_of(walk), sighting, is_about_code) || !walk->may_wait)
                return false;

        FOREACH_ARRAY (other, (const V8Sighting *) walk->capture.bytes,
                       walk->capture.size / sizeof(V8Sighting))
                ask_unless_known(walk->process, isolate_of(walk), other);
        return true;
}

void v8_append_label(RuntimeWalk *walk, const char *label) {
        runtime_append(
                walk,
                runtime_frame_keep(walk, key_of_bytes(&label, sizeof(label), 0),
                                   &(Frame){ .name = label, .file = BUILTIN_FILE, .kind = FRAME_MANAGED }));
}

void v8_append_unknown(RuntimeWalk *walk) {
        v8_progress(walk)->n_unnamed++;
        v8_append_label(walk, "[javascript]");
}

static const Frame *find_frame(RuntimeWalk *walk, const V8Identity *identity, bool inlined) {
        uint64_t key = function_key(isolate_of(walk), identity);
        const Frame *frame = runtime_frame_find(walk, key + inlined);

        if (frame || !inlined || !(frame = runtime_frame_find(walk, key)))
                return frame;

        Frame copy = *frame;
        copy.inlined = true;
        return runtime_frame_keep(walk, key + inlined, &copy);
}

static V8Sighting sighting_of_call(const V8Call *call) {
        return (V8Sighting){ .shared = call->shared, .identity = call->identity };
}

static bool append_inlined(RuntimeWalk *walk, const V8Sighting *sighting, uint64_t address) {
        const Names *names = walk->process->state;
        KnownCode *code =
                g_hash_table_lookup(names->codes, GSIZE_TO_POINTER(code_key(isolate_of(walk), sighting)));

        if (!code) {
                if (await(walk, sighting, true))
                        return false;
                v8_progress(walk)->n_inlining_lost++;
                return true;
        }

        const V8Call *calls = code_calls(code);
        int32_t innermost =
                v8_stretches_find(code->stretches, code->n_stretches, address - sighting->code.start);

        code->used = code->used ? walk->now : 0;
        for (int32_t i = innermost; i != V8_NOT_INLINED; i = calls[i].caller) {
                const Frame *frame = find_frame(walk, &calls[i].identity, true);

                if (frame) {
                        runtime_append(walk, frame);
                        continue;
                }

                V8Sighting callee = sighting_of_call(&calls[i]);
                if (await(walk, &callee, false))
                        return false;
                v8_append_unknown(walk);
                code->used =
                        0; /* The function has moved, so the code is read afresh after the next sweep. */
        }
        return true;
}

static bool append_function(RuntimeWalk *walk, const V8Sighting *sighting, uint64_t address) {
        if (v8_code_holds(&sighting->code, address) && !append_inlined(walk, sighting, address))
                return false;

        const Frame *frame = find_frame(walk, &sighting->identity, false);
        if (frame)
                runtime_append(walk, frame);
        else if (await(walk, sighting, false))
                return false;
        else
                v8_append_unknown(walk);
        return true;
}

static uint64_t place_key(const RuntimeWalk *walk, const V8Sighting *sighting, uint64_t address) {
        bool is_optimized = v8_code_holds(&sighting->code, address);
        const struct {
                V8Identity identity;
                uint32_t optimization_id, offset;
                nsec_t period; /* so that code in use is looked up before it expires */
        } place = { sighting->identity, is_optimized ? sighting->code.optimization_id : 0,
                    is_optimized ? address - sighting->code.start : 0, walk->now / (CODE_KEEP / 2) };

        return key_of_bytes(&place, sizeof(place), isolate_of(walk));
}

bool v8_append_function(RuntimeWalk *walk, const V8Sighting *sighting, uint64_t address) {
        const V8Progress *progress = v8_progress(walk), before = *progress;
        uint64_t key = place_key(walk, sighting, address);

        if (runtime_run_repeat(walk, key))
                return true;
        if (!append_function(walk, sighting, address))
                return false;
        if (progress->n_unnamed == before.n_unnamed && progress->n_inlining_lost == before.n_inlining_lost)
                runtime_run_keep(walk, key);
        return true;
}

void v8_end_walk(RuntimeWalk *walk) {
        status_add(&runtimes_v8_unnamed, v8_progress(walk)->n_unnamed > 0);
        status_add(&runtimes_v8_inlining_lost, v8_progress(walk)->n_inlining_lost > 0);
}

void *v8_prepare_read(RuntimeProcess *process) {
        Names *names = process->state;
        unsigned n = MIN(names->questions->len, BATCH_MAX), n_left = names->questions->len - n;
        Batch *batch = g_new(Batch, 1);

        batch->layout = *v8_layout_of(process);
        batch->lines = names->lines;
        batch->questions = g_array_append_vals(g_array_new(false, false, sizeof(Question)),
                                               names->questions->data + n_left * sizeof(Question), n);
        g_array_set_size(names->questions, n_left);
        return batch;
}

void v8_read_batch(void *p, Target *target) {
        Batch *batch = p;

        v8_heap_open(&batch->heap, &batch->layout, target);
        FOREACH_ARRAY (question, (Question *) batch->questions->data, batch->questions->len) {
                const V8Sighting *sighting = &question->sighting;

                question->is_answered =
                        question->is_about_code ?
                                v8_inlining_read(&batch->heap, sighting, &question->inlining) :
                                v8_function_read(&batch->heap, batch->lines, question->isolate,
                                                 sighting->shared, &sighting->identity, &question->function);

                /* One that has used up a whole batch by itself would do so again. */
                question->was_tried =
                        !target_is_spent(target) || question == (Question *) batch->questions->data;
                if (target_is_spent(target)) {
                        question->is_answered = false;
                        break;
                }
        }
}

static bool keep_code(RuntimeProcess *process, const Question *question, nsec_t now) {
        Names *names = process->state;
        const GArray *stretches = question->inlining.stretches, *calls = question->inlining.calls;
        KnownCode header = { now, stretches->len, calls->len };

        if (names->codes_size + code_size(&header) > CODES_SIZE_MAX)
                return false;

        KnownCode *code = g_malloc(code_size(&header));
        *code = header;
        for (unsigned i = 0; i < stretches->len; i++)
                code->stretches[i] = g_array_index(stretches, V8Stretch, i);
        for (unsigned i = 0; i < calls->len; i++)
                code_calls(code)[i] = g_array_index(calls, V8Call, i);

        names->codes_size += CODE_OVERHEAD + code_size(code);
        g_hash_table_insert(names->codes, GSIZE_TO_POINTER(code_key(question->isolate, &question->sighting)),
                            code);

        /* Now, while their addresses are fresh. */
        FOREACH_ARRAY (call, code_calls(code), code->n_calls) {
                V8Sighting callee = sighting_of_call(call);

                ask_unless_known(process, question->isolate, &callee);
        }
        return true;
}

static bool keep_function(RuntimeProcess *process, const Question *question) {
        const V8Function *function = &question->function;

        runtime_frame_store(process, function_key(question->isolate, &question->sighting.identity),
                            &(Frame){ .name = function->name,
                                      .file = function->script ?: BUILTIN_FILE,
                                      .source = function->script,
                                      .line = function->line,
                                      .kind = function->is_machinery ? FRAME_PLUMBING : FRAME_MANAGED,
                                      .named = true });
        return true;
}

void v8_finish_read(RuntimeProcess *process, void *p, bool valid, nsec_t began) {
        Names *names = process->state;
        g_autofree Batch *batch = p;
        g_autoptr(GArray) questions = batch->questions;

        FOREACH_ARRAY (question, (Question *) questions->data, questions->len) {
                void *key = GSIZE_TO_POINTER(question->key);
                bool kept = valid && question->is_answered &&
                            (question->is_about_code ? keep_code(process, question, began) :
                                                       keep_function(process, question));

                if (valid && question->was_tried && !kept)
                        g_hash_table_insert(names->states, key, GUINT_TO_POINTER(QUESTION_FAILED));
                else
                        g_hash_table_remove(names->states, key);
                v8_function_clear(&question->function);
                v8_inlining_clear(&question->inlining);
        }
        if (names->questions->len > 0)
                runtime_want_read(process);
}

static gboolean has_failed(void *key, void *state, void *userdata) {
        return GPOINTER_TO_UINT(state) == QUESTION_FAILED;
}

size_t v8_sweep(RuntimeProcess *process, nsec_t now) {
        Names *names = process->state;
        nsec_t keep = names->codes_size > CODES_SIZE_MAX * 3 / 4 ? CODE_KEEP_CROWDED : CODE_KEEP;
        GHashTableIter iterator;
        KnownCode *code;

        names->codes_size = 0;
        g_hash_table_iter_init(&iterator, names->codes);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &code))
                if (code->used == 0 || now > code->used + keep)
                        g_hash_table_iter_remove(&iterator);
                else
                        names->codes_size += CODE_OVERHEAD + code_size(code);

        g_hash_table_foreach_remove(names->states, has_failed, NULL);
        return names->codes_size + v8_lines_size(names->lines);
}

void v8_open_process(RuntimeProcess *process) {
        static uint32_t last_serial;
        Names *names = g_new(Names, 1);

        *names = (Names){
                .serial = ++last_serial,
                .codes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .states = g_hash_table_new(NULL, NULL),
                .questions = g_array_new(false, false, sizeof(Question)),
                .lines = v8_lines_new(),
        };
        process->state = names;
}

void v8_close_process(RuntimeProcess *process) {
        Names *names = process->state;

        g_hash_table_unref(names->codes);
        g_hash_table_unref(names->states);
        g_array_unref(names->questions);
        v8_lines_free(names->lines);
        g_free(names);
}
