#include "daemon/runtimes/hotspot/step.h"

#define WORD sizeof(uint64_t)

/* How far a return address is looked for past the place where it would be, had nothing been pushed. */
#define PUSHES_IN_METHOD 2
#define PUSHES_BEFORE_LINK 4
#define PUSHES_IN_STUB 16
#define STUB_FRAME_SIZE_MAX 4096
#define STUB_WORKSPACE_MAX 1024

/* Which return addresses are believed. */
typedef enum Callers {
        CALLERS_OF_METHOD, /* a call of a Java method is a safepoint */
        CALLERS_GENERATED,
        CALLERS_ANY, /* C code too */
} Callers;

typedef struct Step {
        Lookup *lookup;
        RuntimeWalk *walk;
        Unwinder *unwinder;
        const Blob *blob;
        uint64_t pc, sp, fp;
        bool beyond_copy;
} Step;

static void append_word(const Step *step, const char *name, FrameKind kind, bool named) {
        uint64_t key = key_of_bytes(&name, sizeof(name), 0);
        const Frame frame = { .name = name, .file = JAVA_FILE, .kind = kind, .named = named };

        runtime_append(step->walk, runtime_frame_keep(step->walk, key, &frame));
}

static void append_unknown(const Step *step) {
        append_word(step, "[unknown Java code]", FRAME_MANAGED, false);
}

static uint64_t place_address(const Step *step, Place place) {
        return place.offset + (place.base == PLACE_FRAME_TOP ? step->sp + step->blob->frame_size :
                                                               step->unwinder->registers.values[place.base]);
}

static bool load(Step *step, uint64_t address, uint64_t *ret) {
        if (address < step->sp || address % WORD != 0)
                return false;
        if (unwinder_load(step->unwinder, address, ret))
                return true;

        step->beyond_copy = true;
        return false;
}

static bool place_get(Step *step, Place place, size_t displacement, uint64_t *ret) {
        uint64_t address = place_address(step, place) + displacement;

        if (place.kind == PLACE_VALUE)
                *ret = address;
        return place.kind == PLACE_VALUE || (place.kind == PLACE_SAVED && load(step, address, ret));
}

static bool is_deopt_handler(const Blob *blob, uint64_t pc) {
        return pc == blob->nmethod.deopt_handlers[0] || pc == blob->nmethod.deopt_handlers[1];
}

/* No other compiled method lacks a table of pcs. */
static bool is_native_wrapper(const Blob *blob) {
        return blob->nmethod.pcs == blob->nmethod.pcs_end;
}

/* What has yet to be read passes, since the walk will be done again. */
static bool is_return_address(const Step *step, uint64_t pc, Callers callers) {
        Lookup *lookup = step->lookup;
        unsigned n_asked = lookup->n_asked;

        if (!code_cache_find(&lookup->jvm->cache, pc - 1))
                return callers == CALLERS_ANY && mappings_find(step->walk->space->mappings, pc - 1);

        const Blob *blob = jvm_find_blob(lookup, pc - 1);
        if (!blob)
                return lookup->n_asked > n_asked || !lookup->may_ask;
        if (blob->kind != BLOB_METHOD || callers != CALLERS_OF_METHOD || is_deopt_handler(blob, pc) ||
            is_native_wrapper(blob))
                return true;

        const Site *site = jvm_find_site(lookup, blob, pc - 1);
        return !site || blob->start + site->safepoint == pc;
}

/* Moves to the caller, if the shape leads to one that makes sense. It is tried again a word higher for each
 * push that may have come after it was built. */
static bool leave(Step *step, const Shape *shape, unsigned n_pushes, Callers callers) {
        Registers *registers = &step->unwinder->registers;

        /* A register holds a return address only in the innermost frame, and no push moves it. */
        if (shape->pc.kind == PLACE_VALUE) {
                if (!step->unwinder->interrupted)
                        return false;
                n_pushes = 0;
        }

        for (size_t pushed = 0; pushed <= n_pushes * WORD; pushed += WORD) {
                uint64_t pc, sp, fp = step->fp;

                if (!place_get(step, shape->pc, pushed, &pc) || !place_get(step, shape->sp, pushed, &sp) ||
                    (shape->fp.kind != PLACE_NONE &&
                     !place_get(step, shape->fp, shape->fp.base == registers->abi->fp ? 0 : pushed, &fp)))
                        return false;

                pc = arch_return_address(pc);
                if (sp < step->sp + !step->unwinder->interrupted || !is_return_address(step, pc, callers))
                        continue;

                registers->values[registers->abi->pc] = pc;
                registers->values[registers->abi->sp] = sp + step->blob->n_pushed;
                registers->values[registers->abi->fp] = fp;
                step->unwinder->interrupted = false;
                return true;
        }
        return false;
}

static uint32_t offset_of(const Step *step) {
        return step->pc - !step->unwinder->interrupted - step->blob->start;
}

static bool is_of_its_time(const Step *step, const Entry *entry) {
        return entry->since <= step->lookup->time;
}

/* Whether the frame's code is this, and not some other that had its place. */
static bool is_own_code(const Step *step, const Site *site) {
        const Lookup *lookup = step->lookup;
        const Blob *blob = step->blob;

        if (evidence_shows(lookup->evidence, blob->id))
                return true;
        if (!is_of_its_time(step, &blob->entry))
                return false;
        if (lookup->time >= blob->seen_since)
                return true;
        if (lookup->evidence->is_whole)
                return false;

        /* Other code would seldom have had a call that ends at one of these safepoints. */
        return !blob->has_displaced ||
               (site && !step->unwinder->interrupted && blob->start + site->safepoint == step->pc);
}

static void append_compiled(const Step *step, bool is_whole) {
        const Blob *blob = step->blob;
        const Site *site =
                is_whole ? jvm_find_site(step->lookup, blob, blob->start + offset_of(step)) : NULL;

        if (!is_own_code(step, site))
                append_unknown(step);
        else if (!site)
                runtime_append(step->walk, &method_frame(blob->method, 0, false)->frame);
        else
                FOREACH_ARRAY (frame, site->frames, site->n_frames)
                        runtime_append(step->walk, &(*frame)->frame);
}

static bool step_compiled(Step *step) {
        const Blob *blob = step->blob;
        bool interrupted = step->unwinder->interrupted;

        /* A frame whose code has become invalid is made to return to a handler, and keeps its pc aside. */
        if (!interrupted && is_deopt_handler(blob, step->pc) &&
            (!load(step, step->sp + blob->nmethod.original_pc_at, &step->pc) || step->pc <= blob->start ||
             step->pc > blob->end))
                return false;

        /* A call to an interpreted method passes through a stub at the end of its caller. */
        if (interrupted && offset_of(step) >= blob->nmethod.stubs_start &&
            leave(step, &arch_hotspot->bare, 0, CALLERS_OF_METHOD))
                return true;

        const Shape *shape = interrupted ? blob_find_shape(blob, offset_of(step)) : NULL;
        append_compiled(step, !shape);
        if (shape)
                return leave(step, shape, 0, CALLERS_OF_METHOD);

        /* A wrapper keeps fp, and moves sp as it likes. */
        return is_native_wrapper(blob) ?
                       leave(step, &arch_hotspot->linked, 0, CALLERS_OF_METHOD) :
                       leave(step, &arch_hotspot->sized, PUSHES_IN_METHOD, CALLERS_OF_METHOD);
}

/* Returns false if the frame is at a bytecode of some other method. */
static bool find_bytecode(Step *step, const Method *method, uint32_t *ret) {
        uint64_t live = step->unwinder->registers.values[arch_hotspot->bytecode_register] - method->code;
        uint64_t saved = 0;

        if (step->unwinder->interrupted && live < method->code_size)
                *ret = live;
        else if (!place_get(step, arch_hotspot->bytecode, 0, &saved) || saved == 0)
                *ret = 0;
        else if (saved - method->code <= method->code_size)
                *ret = saved - method->code;
        else
                return false;
        return true;
}

static bool step_interpreted(Step *step) {
        const Shape *unusual = blob_find_shape(step->blob, offset_of(step));
        const Shape *shape = unusual ?: &arch_hotspot->interpreted;
        uint32_t bytecode = 0;
        uint64_t address;

        if (!place_get(step, shape->method, 0, &address))
                runtime_append(step->walk, step->blob->frame);
        else {
                Method *method = jvm_find_method(step->lookup, address);

                if (method && is_of_its_time(step, &method->entry) &&
                    (unusual || find_bytecode(step, method, &bytecode)))
                        runtime_append(step->walk, &method_frame(method, bytecode, false)->frame);
                else
                        append_unknown(step);
        }
        return leave(step, shape, 0, CALLERS_OF_METHOD);
}

/* Compiled code and some stubs leave fp alone, so it may still be that of an interpreted caller. */
static bool may_own_fp(Step *step) {
        uint64_t monitors;

        return step->fp - step->sp <= STUB_FRAME_SIZE_MAX &&
               !(place_get(step, arch_hotspot->monitors, 0, &monitors) && monitors >= step->sp &&
                 monitors <= place_address(step, arch_hotspot->monitors));
}

/* Those for hashes and ciphers want fp for data. They push it soon after they have set it, and then take
 * room for their work. */
static bool leave_by_pushed_fp(Step *step) {
        uint64_t *fp = &step->unwinder->registers.values[step->unwinder->registers.abi->fp];

        for (uint64_t at = step->sp; at < step->sp + STUB_WORKSPACE_MAX && load(step, at, fp); at += WORD)
                if (*fp > at && *fp - at <= PUSHES_IN_STUB * WORD &&
                    leave(step, &arch_hotspot->linked, 0, CALLERS_GENERATED))
                        return true;

        *fp = step->fp;
        return false;
}

static bool leave_linked_stub(Step *step) {
        return step->blob->links_frames && may_own_fp(step) &&
               (leave(step, &arch_hotspot->linked, 0, CALLERS_ANY) ||
                leave(step, &arch_hotspot->linked, PUSHES_BEFORE_LINK, CALLERS_GENERATED));
}

/* Stubs are written by hand, and say little about their frames. */
static bool leave_stub(Step *step, bool *ret_had_frame) {
        const HotspotCpu *cpu = arch_hotspot;
        const Blob *blob = step->blob;
        bool interrupted = step->unwinder->interrupted, is_sized = blob->frame_size > 0;
        const Shape *shape = interrupted ? blob_find_shape(blob, offset_of(step)) : NULL;

        *ret_had_frame = true;
        if (shape)
                return leave(step, shape, 0, CALLERS_ANY);
        if ((is_sized && !interrupted && leave(step, &cpu->sized, 0, CALLERS_GENERATED)) ||
            leave_linked_stub(step))
                return true;
        if (is_sized)
                return leave(step, &cpu->sized, 0, CALLERS_GENERATED);

        *ret_had_frame = false;
        return leave(step, &cpu->bare, 0, CALLERS_ANY) ||
               (blob->links_frames && interrupted && leave_by_pushed_fp(step)) ||
               leave(step, &cpu->bare, PUSHES_IN_STUB, CALLERS_GENERATED);
}

static bool step_stub(Step *step) {
        const Jvm *jvm = step->lookup->jvm;

        if (step->pc == jvm->call_return) {
                append_word(step, "call_stub", FRAME_PLUMBING, true);
                return leave(step, &arch_hotspot->linked, 0, CALLERS_ANY);
        }

        const Stub *stub = blob_find_stub(step->blob, offset_of(step));
        bool had_frame, has_left = leave_stub(step, &had_frame);

        /* Between one frame's routine and the next may lie others that have none. Called from C, they pass
         * for having their caller's. */
        if (stub && stub->links_frame &&
            !(has_left && had_frame && code_cache_find(&jvm->cache, unwinder_address(step->unwinder))))
                stub = NULL;

        runtime_append(step->walk, stub ? stub->frame : step->blob->frame);
        return has_left;
}

static bool step_adapter(Step *step) {
        bool interrupted = step->unwinder->interrupted;
        const Shape *shape = interrupted ? blob_find_shape(step->blob, offset_of(step)) : NULL;

        runtime_append(step->walk, step->blob->frame);
        if (interrupted && leave(step, shape ?: &arch_hotspot->bare, 0, CALLERS_OF_METHOD))
                return true;

        FOREACH_ARRAY (detour, arch_hotspot->detours, G_N_ELEMENTS(arch_hotspot->detours))
                if (leave(step, detour, 0, CALLERS_OF_METHOD))
                        return true;
        return false;
}

static bool guess_visit(void *lookup, uint64_t address) {
        const Blob *blob = jvm_find_blob(lookup, address);

        if (blob && blob->kind == BLOB_METHOD)
                jvm_find_site(lookup, blob, address);
        return true;
}

/* Without the blob there is no way to the caller. Asking for every word that points into the code cache
 * saves a read for each frame. */
static void guess_callers(Lookup *lookup, const Unwinder *unwinder) {
        const CodeCache *cache = &lookup->jvm->cache;

        unwinder_guess(unwinder, cache->low, cache->high, guess_visit, lookup);
}

static bool step_blob(Step *step) {
        switch (step->blob->kind) {
        case BLOB_METHOD:
                return step_compiled(step);
        case BLOB_INTERPRETER:
                return step_interpreted(step);
        case BLOB_STUBS:
                return step_stub(step);
        case BLOB_ADAPTERS:
                return step_adapter(step);
        default:
                runtime_append(step->walk, step->blob->frame);
                return false;
        }
}

RuntimeStep jvm_step(Lookup *lookup, RuntimeWalk *walk) {
        Unwinder *unwinder = walk->unwinder;
        const Abi *abi = unwinder->registers.abi;
        const uint64_t *values = unwinder->registers.values;
        Step step = {
                .lookup = lookup,
                .walk = walk,
                .unwinder = unwinder,
                .blob = jvm_find_blob(lookup, unwinder_address(unwinder)),
                .pc = values[abi->pc],
                .sp = values[abi->sp],
                .fp = values[abi->fp],
        };

        /* The kernel's chain gives return addresses alone. */
        if (unwinder->chain_next > 0)
                return RUNTIME_BEYOND_COPY;

        if (!step.blob) {
                /* Mostly only the innermost is new. */
                if (lookup->n_asked > 0 && !unwinder->interrupted)
                        guess_callers(lookup, unwinder);
                append_unknown(&step);
                return RUNTIME_STUCK;
        }

        return step_blob(&step) ? RUNTIME_STEPPED : step.beyond_copy ? RUNTIME_BEYOND_COPY : RUNTIME_STUCK;
}
