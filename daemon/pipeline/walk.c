#include "daemon/pipeline/walk.h"
#include "daemon/unwind/unwind.h"

typedef struct Guess {
        Symbols *symbols;
        const AddressSpace *space;
        bool whole;
} Guess;

static void guess_visit(void *userdata, uint64_t address) {
        Guess *guess = userdata;

        guess->whole &= symbols_prefetch(guess->symbols, guess->space, address);
}

/* Asks at once for every word on the stack that points into code, so that a cold stack does not cost a round
 * trip a frame. Mostly only the innermost address is new, so that alone does not set it off. */
static void guess_callers(const Unwinder *unwinder,
                          Symbols *symbols,
                          const AddressSpace *space,
                          bool innermost,
                          Guessing *guessing) {
        const Mappings *mappings = space->mappings;
        Guess guess = { symbols, space, .whole = true };

        if (*guessing == GUESS_DONE || (innermost && *guessing == GUESS_NOT_YET))
                return;

        unwinder_guess(unwinder, mappings->items[0].start, mappings->items[mappings->n - 1].end, guess_visit,
                       &guess);
        *guessing = guess.whole ? GUESS_DONE : GUESS_NEXT_TIME;
}

static bool walk_append(Walk *walk, const FrameList *frames) {
        if (walk->n_frames + frames->n > STACK_DEPTH_MAX)
                return false;

        for (size_t i = 0; i < frames->n; i++)
                walk->frames[walk->n_frames++] = &frames->items[i];
        return true;
}

WalkEnd walk_user_stack(Walk *walk,
                        Symbols *symbols,
                        const AddressSpace *space,
                        const SampleRecord *sample,
                        Guessing *guessing) {
        Unwinder unwinder;

        unwinder_init(&unwinder, &sample->registers, sample->stack, sample->user);

        for (bool innermost = true;; innermost = false) {
                uint64_t address = unwinder_address(&unwinder);
                Code code;

                CodeState state = symbols_find(symbols, space, address, &code);
                if (state == CODE_PENDING && guessing) {
                        guess_callers(&unwinder, symbols, space, innermost, guessing);
                        return WALK_PENDING;
                }
                if (state == CODE_UNMAPPED && !innermost)
                        return WALK_NO_MAPPING; /* It was no return address. */

                walk->coarse |= state == CODE_COARSE;
                if (!walk_append(walk, code.frames ?: symbols_unknown(symbols, space, address)))
                        return WALK_TOO_DEEP;
                if (!code.rule)
                        return state == CODE_UNMAPPED ? WALK_NO_MAPPING :
                               state == CODE_PENDING  ? WALK_PENDING :
                                                        WALK_NO_FILE;

                UnwindResult result = unwinder_step(&unwinder, &code.rule->header, code.rule->steps);
                if (result == UNWIND_COMPLETE)
                        return WALK_COMPLETE;
                if (result != UNWIND_NEXT)
                        return result == UNWIND_BEYOND_COPY && code.rule->header.kind != RULE_NONE ?
                                       WALK_BEYOND_COPY :
                                       WALK_NO_RULE;
        }
}
