/* Steps through the frames of V8, the JavaScript engine of Node.js. They all have frame pointers, but not
 * all of its code has a frame: small builtins, the interpreter's handlers, and any function at its very
 * start and end run in the frame of their caller. */

#include <string.h>

#include "arch-v8.h"
#include "daemon/runtimes/v8/heap.h"
#include "daemon/runtimes/v8/layout.h"
#include "daemon/runtimes/v8/names.h"

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/runtimes/v8.bpf"
};
static const BpfObject v8_capture = { program, sizeof(program) };

static_assert(sizeof(V8Layout) <= sizeof(((RuntimeFile *) NULL)->parameters));

/* How much code with no frame may have pushed on top of its return address. */
#define FRAMELESS_WORDS_MAX 64

static int v8_open_file(RuntimeFile *file, Error *error) {
        return v8_layout_find(file->exports, (V8Layout *) file->parameters, error);
}

/* 0 if the frame has not been built that far. */
static uint64_t frame_word(const Unwinder *unwinder, int offset) {
        const Registers *registers = &unwinder->registers;
        uint64_t address = registers->values[registers->abi->fp] + offset, word;

        return address >= registers->values[registers->abi->sp] && unwinder_load(unwinder, address, &word) ?
                       word :
                       0;
}

/* Where the frame's optimised code is, also if it has called code that has no frame. 0 if nowhere. */
static uint64_t address_in(const Unwinder *unwinder, const V8Code *code) {
        const Registers *registers = &unwinder->registers;
        uint64_t sp = registers->values[registers->abi->sp], fp = registers->values[registers->abi->fp];
        uint64_t word = 0;

        if (code->size == 0)
                return 0;
        if (v8_code_holds(code, unwinder_address(unwinder)))
                return unwinder_address(unwinder);

        unwinder_load(unwinder, sp, &word);
        word = ARCH_V8_LEAF_RETURN(registers->values, word);
        if (unwinder->interrupted && v8_code_holds(code, word - 1))
                return word - 1;

        for (uint64_t i = 0; i < FRAMELESS_WORDS_MAX && sp + i * V8_WORD < fp; i++)
                if (unwinder_load(unwinder, sp + i * V8_WORD, &word) && v8_code_holds(code, word - 1))
                        return word - 1;
        return 0;
}

/* Several words may have pointed at the frame. They agree on its function, and one may know its code. */
static const V8Sighting *take_sighting(RuntimeWalk *walk, uint64_t *ret_address) {
        const V8Sighting *sightings = (const V8Sighting *) walk->capture.bytes, *best = NULL;
        const Registers *registers = &walk->unwinder->registers;
        V8Progress *progress = v8_progress(walk);
        uint64_t frame = registers->values[registers->abi->fp] - progress->first_sp, address = 0;
        size_t n = walk->capture.size / sizeof(V8Sighting);

        if (frame >= V8_NO_FRAME)
                return NULL;

        for (; progress->next_sighting < n && sightings[progress->next_sighting].link < frame;
             progress->next_sighting++) {
                const V8Sighting *sighting = &sightings[progress->next_sighting];

                if (sighting->frame == frame && address == 0) {
                        best = sighting;
                        address = address_in(walk->unwinder, &sighting->code);
                }
        }
        *ret_address = address;
        return best;
}

/* The optimised code that was interrupted, if the walk is still there. */
static const V8Sighting *innermost_code(const RuntimeWalk *walk) {
        const V8Sighting *first = (const V8Sighting *) walk->capture.bytes;

        return walk->unwinder->interrupted && walk->capture.size >= sizeof(*first) &&
                               first->frame == V8_NO_FRAME &&
                               v8_code_holds(&first->code, unwinder_address(walk->unwinder)) ?
                       first :
                       NULL;
}

/* Returns false if the sample should wait. */
static bool append_functions(RuntimeWalk *walk) {
        uint64_t address = 0;
        const V8Sighting *innermost = innermost_code(walk), *owner = take_sighting(walk, &address);

        if (innermost && !(owner && owner->shared == innermost->shared) &&
            !v8_append_function(walk, innermost, unwinder_address(walk->unwinder)))
                return false;
        if (owner)
                return v8_append_function(walk, owner, address);

        if (v8_is_pointer(frame_word(walk->unwinder, V8_FRAME_MARKER)) &&
            v8_is_pointer(frame_word(walk->unwinder, V8_FRAME_FUNCTION)))
                v8_append_unknown(walk);
        return true;
}

static RuntimeStep leave_frame(RuntimeWalk *walk) {
        const V8Layout *layout = v8_layout_of(walk->process);
        Unwinder *unwinder = walk->unwinder;
        uint64_t marker = frame_word(unwinder, V8_FRAME_MARKER);

        UnwindResult result = unwinder_step(unwinder, &(UnwindRule){ RULE_NONE }, NULL);
        if (result != UNWIND_NEXT)
                return result == UNWIND_BEYOND_COPY ? RUNTIME_BEYOND_COPY : RUNTIME_STUCK;

        if (marker == layout->entry_frame || marker == layout->construct_entry_frame)
                unwinder->registers.values[unwinder->registers.abi->sp] += ARCH_V8_ENTRY_SAVED_SIZE;
        return RUNTIME_STEPPED;
}

static RuntimeStep step_javascript(RuntimeWalk *walk) {
        /* The kernel's chain, which the unwinder follows beyond the copy, says nothing of functions. */
        if (walk->unwinder->chain_next > 0)
                return RUNTIME_BEYOND_COPY;
        return append_functions(walk) ? leave_frame(walk) : RUNTIME_PENDING;
}

/* Without a capture there is nothing better to show, so nothing is hidden. */
static RuntimeStep step_in_builtin(RuntimeWalk *walk, const Code *code) {
        if (walk->capture.bytes) {
                runtime_append_hidden(walk, code);
                return step_javascript(walk);
        }

        FOREACH_ARRAY (frame, code->frames.items, code->frames.n)
                runtime_append(walk, frame);
        return leave_frame(walk);
}

static RuntimeStep step_in_file(RuntimeWalk *walk) {
        Code code;

        if (!runtime_find_code(walk, &code))
                return RUNTIME_DECLINED;

        /* The builtins are made by V8's own compiler, which writes no unwind rules. */
        const Frame *frame = &code.frames.items[code.frames.n - 1];
        if (code.rule->header.is_inferred && (!frame->named || g_str_has_prefix(frame->name, "Builtins_")))
                return step_in_builtin(walk, &code);

        bool enters_javascript =
                g_str_has_prefix(frame->name, "v8::internal::Execution::") ||
                g_str_has_prefix(frame->name, "v8::internal::(anonymous namespace)::Invoke");
        return enters_javascript && walk->capture.bytes ? RUNTIME_PLUMBING : RUNTIME_DECLINED;
}

static RuntimeStep step_in_jit(RuntimeWalk *walk) {
        const V8Layout *layout = v8_layout_of(walk->process);
        uint64_t marker = frame_word(walk->unwinder, V8_FRAME_MARKER);
        Code code;

        if (marker == 0 || (marker != layout->wasm_frame && marker != layout->regexp_frame) ||
            innermost_code(walk))
                return step_javascript(walk);

        /* A perf map knows more about these. */
        if (!runtime_find_code(walk, &code) || code.frames.items[0].named)
                return RUNTIME_DECLINED;

        v8_append_label(walk, marker == layout->wasm_frame ? "[wasm]" : "[regexp]");
        return leave_frame(walk);
}

static RuntimeStep v8_step(RuntimeWalk *walk) {
        const Registers *registers = &walk->unwinder->registers;
        V8Progress *progress = v8_progress(walk);

        progress->first_sp = progress->first_sp ?: registers->values[registers->abi->sp];
        if (walk->in_file)
                return step_in_file(walk);
        return walk->capture.bytes && walk->mapping && !walk->mapping->file ? step_in_jit(walk) :
                                                                              RUNTIME_DECLINED;
}

const RuntimeModule v8_module = {
        .name = "v8",
        .symbols = v8_symbols,
        .capture = &v8_capture,
        .open_file = v8_open_file,
        .open_process = v8_open_process,
        .close_process = v8_close_process,
        .sweep = v8_sweep,
        .step = v8_step,
        .end = v8_end_walk,
        .prepare_read = v8_prepare_read,
        .read = v8_read_batch,
        .finish_read = v8_finish_read,
};
