#include "daemon/pipeline/walk.h"
#include "daemon/pipeline/regex-jit.h"
#include "daemon/unwind/unwind.h"

/* After so many known places in a row, a first guess takes the rest of the stack to be known too. */
#define KNOWN_RUN_MAX 4

typedef struct Guess {
        Symbols *symbols;
        const AddressSpace *space;
        bool is_first, met_unidentified;
        unsigned known_run;
} Guess;

static bool guess_visit(void *userdata, uint64_t address) {
        Guess *guess = userdata;
        Code code;

        CodeState state = symbols_prefetch(guess->symbols, guess->space, address, &code);
        guess->met_unidentified |= code.is_unidentified;
        if (state != CODE_UNMAPPED)
                guess->known_run = state == CODE_PENDING ? 0 : guess->known_run + 1;
        return !guess->is_first || guess->known_run < KNOWN_RUN_MAX;
}

/* Asks at once for the words on the stack that point into code, so that a cold stack does not cost a round
 * trip a frame. */
static void
guess_callers(const Unwinder *unwinder, Symbols *symbols, const AddressSpace *space, Guessing *guessing) {
        const Mappings *mappings = space->mappings;
        const Registers *registers = &unwinder->registers;
        Guess guess = { symbols, space, .is_first = guessing->reached == 0 };

        if (registers->values[registers->abi->sp] < guessing->reached)
                return;

        uint64_t reached = unwinder_guess(unwinder, mappings->items[0].start,
                                          mappings->items[mappings->n - 1].end, guess_visit, &guess);
        if (!guess.met_unidentified)
                guessing->reached = reached;
}

/* One pass over a stack. */
typedef struct Pass {
        Walk *walk;
        Symbols *symbols;
        const AddressSpace *space;
        Guessing *guessing;
        Unwinder unwinder;
        RuntimeWalks runtimes;
        uint64_t return_slot; /* where the innermost frame is taken to have its return address; 0 if by rule
                               */
        WalkEnd end;
        bool must_restart; /* a runtime has come to light */
} Pass;

static bool end_with(Pass *pass, WalkEnd end) {
        pass->end = end;
        return false;
}

static bool append(Stack *stack, FrameList frames, bool hidden) {
        if (stack->n_frames + frames.n > STACK_DEPTH_MAX)
                return false;

        FOREACH_ARRAY (frame, frames.items, frames.n) {
                __builtin_prefetch(frame);
                stack->frames[stack->n_frames++] = hidden ? runtimes_hide(stack->runtimes, frame) : frame;
        }
        return true;
}

/* Each step returns whether there is a next frame. */
static bool step_native(Pass *pass, bool innermost, bool hidden) {
        Walk *walk = pass->walk;
        uint64_t address = unwinder_address(&pass->unwinder);
        Code code;

        CodeState state = symbols_find(pass->symbols, pass->space, address, &code);
        if (code.exports || code.is_jit) {
                int r = runtimes_notice(walk->stack.runtimes, pass->space, address, &code);

                pass->must_restart = r > 0;
                if (r > 0 || (r < 0 && pass->guessing))
                        return end_with(pass, WALK_PENDING);
        }
        if (state == CODE_PENDING && pass->guessing) {
                guess_callers(&pass->unwinder, pass->symbols, pass->space, pass->guessing);
                return end_with(pass, WALK_PENDING);
        }
        if (state == CODE_UNMAPPED && !innermost)
                return end_with(pass, WALK_NO_MAPPING); /* It was no return address. */

        walk->coarse |= state == CODE_COARSE;
        if (!append(&walk->stack,
                    code.frames.n > 0 ? code.frames : symbols_unknown(pass->symbols, pass->space, address),
                    hidden))
                return end_with(pass, WALK_TOO_DEEP);
        if (!code.rule)
                return end_with(pass, state == CODE_UNMAPPED ? WALK_NO_MAPPING :
                                      state == CODE_PENDING  ? WALK_PENDING :
                                                               WALK_NO_FILE);

        UnwindResult result = innermost && pass->return_slot ?
                                      unwinder_return_from(&pass->unwinder, pass->return_slot) :
                                      unwinder_step(&pass->unwinder, &code.rule->header, code.rule->steps);
        if (result == UNWIND_NEXT)
                return true;
        if (result == UNWIND_COMPLETE)
                return end_with(pass, WALK_COMPLETE);
        return end_with(pass, result == UNWIND_BEYOND_COPY && code.rule->header.kind != RULE_NONE ?
                                      WALK_BEYOND_COPY :
                                      WALK_NO_RULE);
}

static bool step_with_runtimes(Pass *pass, bool innermost) {
        RuntimeStep step = runtime_walks_step(&pass->runtimes);

        switch (step) {
        case RUNTIME_STEPPED:
                return true;
        case RUNTIME_PENDING:
                return end_with(pass, WALK_PENDING);
        case RUNTIME_COMPLETE:
                return end_with(pass, WALK_COMPLETE);
        case RUNTIME_BEYOND_COPY:
                return end_with(pass, WALK_BEYOND_COPY);
        case RUNTIME_STUCK:
                return end_with(pass, WALK_NO_RULE);
        case RUNTIME_TOO_DEEP:
                return end_with(pass, WALK_TOO_DEEP);
        default:
                return step_native(pass, innermost, step == RUNTIME_PLUMBING);
        }
}

static WalkEnd run_pass(Pass *pass, const SampleRecord *sample) {
        const AddressSpace *space = pass->space;
        Stack *stack = &pass->walk->stack;

        unwinder_init(&pass->unwinder, &sample->registers, sample->stack, sample->user);
        pass->end = WALK_TOO_DEEP;
        pass->must_restart = false;
        pass->runtimes.n = 0;
        if (space->thread->process->runtimes.data)
                runtime_walks_begin(&pass->runtimes,
                                    &(RuntimeWalk){ .time = space->time,
                                                    .now = pass->walk->now,
                                                    .may_wait = pass->guessing != NULL,
                                                    .crowded = pass->walk->crowded,
                                                    .space = space,
                                                    .unwinder = &pass->unwinder,
                                                    .stack = stack },
                                    sample);

        /* Steps are counted, since a runtime's need add no frame. */
        for (unsigned n = 0; n <= STACK_DEPTH_MAX && !stack->overflowed; n++)
                if (!(pass->runtimes.n > 0 ? step_with_runtimes(pass, n == 0) :
                                             step_native(pass, n == 0, false)))
                        break;

        if (pass->guessing && runtime_walks_must_wait(&pass->runtimes))
                return WALK_PENDING;
        pass->walk->unconfirmed = runtime_walks_must_confirm(&pass->runtimes);
        if (!pass->must_restart && (pass->end != WALK_PENDING || !pass->guessing))
                runtime_walks_end(&pass->runtimes);
        return stack->overflowed ? WALK_TOO_DEEP : pass->end;
}

static WalkEnd walk_from(Pass *pass, const SampleRecord *sample, const Walk *start, uint64_t return_slot) {
        WalkEnd end;

        pass->return_slot = return_slot;
        do {
                *pass->walk = *start;
                end = run_pass(pass, sample);
        } while (pass->must_restart);
        return end;
}

WalkEnd walk_user_stack(Walk *walk,
                        Symbols *symbols,
                        const AddressSpace *space,
                        const SampleRecord *sample,
                        Guessing *guessing) {
        const Walk start = *walk;
        Pass pass; /* Large, and mostly not needed. */

        pass.walk = walk;
        pass.symbols = symbols;
        pass.space = space;
        pass.guessing = guessing;
        WalkEnd end = walk_from(&pass, sample, &start, 0);
        if (end != WALK_NO_RULE && end != WALK_NO_MAPPING)
                return end;

        /* A word that an earlier call left behind leads nowhere, so only a complete stack counts. */
        uint64_t slots[REGEX_JIT_CANDIDATES_MAX];
        size_t n_slots = regex_jit_find_returns(sample, space->mappings, slots);
        FOREACH_ARRAY (slot, slots, n_slots) {
                end = walk_from(&pass, sample, &start, *slot);
                if ((end == WALK_PENDING && guessing) ||
                    (end == WALK_COMPLETE && regex_jit_is_entered(walk->stack.frames, walk->stack.n_frames)))
                        return end;
        }
        return n_slots > 0 ? walk_from(&pass, sample, &start, 0) : end;
}
