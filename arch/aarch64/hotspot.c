#include <string.h>

#include "arch/hotspot.h"

enum {
        X12 = 12,
        X13 = 13,
        X19 = 19,
        X20 = 20,
        X22 = 22,
        FP = 29,
        LR = 30,
        SP = 31
};

/* In instructions. */
#define PROLOGUE_END_MAX 64
#define STACK_BANG_LENGTH 3
#define EXIT_LENGTH_MAX 10
#define ADAPTER_LENGTH_MAX 1024
#define THROW_LENGTH 32

/* An instruction, and which of its bits tell it. */
typedef struct Opcode {
        uint32_t bits, mask;
} Opcode;

#define EXACT(bits) ((Opcode){ bits, UINT32_MAX })
#define PUSH_RECORD EXACT(0xa9bf7bfd)                     /* stp fp, lr, [sp, -16]! */
#define POP_RECORD EXACT(0xa8c17bfd)                      /* ldp fp, lr, [sp], 16 */
#define STORE_RECORD ((Opcode){ 0xa9007bfd, 0xffc07fff }) /* stp fp, lr, [sp, N] */
#define LOAD_RECORD ((Opcode){ 0xa9407bfd, 0xffc07fff })  /* ldp fp, lr, [sp, N] */
#define SUB_SP ((Opcode){ 0xd10003ff, 0xffc003ff })
#define ADD_SP ((Opcode){ 0x910003ff, 0xffc003ff })
#define BRANCH ((Opcode){ 0x14000000, 0xfc000000 })
#define BRANCH_OR_RETURN_TO_REGISTER ((Opcode){ 0xd61f0000, 0xffbffc1f })

static const Shape lost = {};
static const Shape record_pushed = { SAVED_AT(SP, 8), VALUE_OF(SP, 16), SAVED_AT(SP, 0) };
static const Shape record_unsaved = { VALUE_OF(LR, 0), VALUE_OF(PLACE_FRAME_TOP, 0) };
static const Shape leaving = { SAVED_AT(FP, 8), VALUE_OF(X20, 0), SAVED_AT(FP, 0) };
static const Shape left = { VALUE_OF(LR, 0), VALUE_OF(X20, 0) };

/* The interpreter is entered with the Method in x12, and the caller's sp in x13 (17) or x19 (21). */
typedef struct Convention {
        uint8_t caller_sp;
        Shape adapting, entering, entering_linked;
} Convention;

#define CONVENTION(x)                                                                                       \
        {                                                                                                   \
                x,                                                                                          \
                { VALUE_OF(LR, 0), VALUE_OF(x, 0) },                                                        \
                { VALUE_OF(LR, 0), VALUE_OF(x, 0), {}, VALUE_OF(X12, 0) },                                  \
                { SAVED_AT(FP, 8), VALUE_OF(x, 0), SAVED_AT(FP, 0), VALUE_OF(X12, 0) },                     \
        }

static const Convention conventions[] = { CONVENTION(X13), CONVENTION(X19) };

/* Places in the code are counted in instructions here. */
typedef struct Survey {
        const uint8_t *code;
        ssize_t length;
        GArray *stretches;
} Survey;

/* 0, which is no instruction, outside the code. */
static uint32_t fetch(const Survey *survey, ssize_t at) {
        uint32_t instruction = 0;

        if (at >= 0 && at < survey->length)
                memcpy(&instruction, survey->code + at * sizeof(instruction), sizeof(instruction));
        return instruction;
}

static bool is_at(const Survey *survey, ssize_t at, Opcode opcode) {
        return (fetch(survey, at) & opcode.mask) == opcode.bits;
}

/* Among the n from that place. Returns -1 if it is not. */
static ssize_t find(const Survey *survey, ssize_t from, ssize_t n, Opcode opcode) {
        for (ssize_t at = from; at < MIN(from + n, survey->length); at++)
                if (is_at(survey, at, opcode))
                        return at;
        return -1;
}

static void mark(const Survey *survey, ssize_t start, ssize_t end, const Shape *shape) {
        Stretch stretch = { MAX(start, 0) * sizeof(uint32_t), end * sizeof(uint32_t), shape };

        g_array_append_val(survey->stretches, stretch);
}

/* Marks the way to a jump or a return, if one comes within n instructions. */
static void mark_exit(const Survey *survey, ssize_t from, ssize_t n, const Shape *shape) {
        for (ssize_t at = from; at < MIN(from + n, survey->length); at++)
                if (is_at(survey, at, BRANCH) || is_at(survey, at, BRANCH_OR_RETURN_TO_REGISTER))
                        return mark(survey, from, at + 1, shape);
}

static void survey_frames(const Survey *survey, bool is_method) {
        const Shape *bare = &arch_hotspot->bare;
        bool is_first = true;

        for (ssize_t at = 0; at < survey->length; at++) {
                bool pushes = is_at(survey, at, PUSH_RECORD);

                if (pushes || (is_at(survey, at, SUB_SP) && is_at(survey, at + 1, STORE_RECORD))) {
                        ssize_t start = !is_method                        ? at :
                                        is_first && at < PROLOGUE_END_MAX ? 0 :
                                                                            at - STACK_BANG_LENGTH + 1;

                        mark(survey, start, at + 1, bare);
                        mark(survey, at + 1, at + 2, pushes ? &record_pushed : &record_unsaved);
                        is_first = false;
                } else if (is_at(survey, at, POP_RECORD)) {
                        mark(survey, at, at + 1, &record_pushed);
                        mark_exit(survey, at + 1, EXIT_LENGTH_MAX, bare);
                } else if (is_at(survey, at, LOAD_RECORD) && is_at(survey, at + 1, ADD_SP))
                        mark_exit(survey, at + 2, EXIT_LENGTH_MAX, bare);
                /* Where the poll before a return leads: adr x8, pc; str x8, [thread, N]; b */
                else if (is_method && is_at(survey, at, (Opcode){ 0x10000008, 0x9f00001f }) &&
                         is_at(survey, at + 1, (Opcode){ 0xf9000388, 0xffc003ff }) &&
                         is_at(survey, at + 2, BRANCH))
                        mark(survey, at, at + 3, bare);
        }
}

/* From compiled code to the interpreter: mov x, sp; sub sp, sp, N; and later br */
static void survey_adapters(const Survey *survey) {
        for (ssize_t at = 0; at < survey->length; at++)
                FOREACH_ARRAY (convention, conventions, G_N_ELEMENTS(conventions))
                        if (is_at(survey, at, EXACT(0x910003e0 | convention->caller_sp)) &&
                            is_at(survey, at + 1, SUB_SP))
                                mark_exit(survey, at + 2, ADAPTER_LENGTH_MAX, &convention->adapting);
}

static void survey_interpreter(const Survey *survey) {
        /* add fp, sp, 80; and soon stp xzr, x, [sp, 64] */
        ssize_t link = find(survey, 0, survey->length, EXACT(0x910143fd));

        FOREACH_ARRAY (convention, conventions, link < 0 ? 0 : G_N_ELEMENTS(conventions)) {
                ssize_t store = find(survey, link, PROLOGUE_END_MAX,
                                     EXACT(0xa90403ff | convention->caller_sp << 10));

                if (store >= 0) {
                        mark(survey, 0, link + 1, &convention->entering);
                        mark(survey, link + 1, store + 1, &convention->entering_linked);
                }
        }

        /* The pop; then and sp, x20, -16 or mov sp, x20 */
        for (ssize_t at = 0; (at = find(survey, at + 1, survey->length, POP_RECORD)) >= 0;) {
                if (find(survey, at + 1, 3, EXACT(0x927cee9f)) < 0 &&
                    find(survey, at + 1, 3, EXACT(0x9100029f)) < 0)
                        continue;

                /* An exception pushes lr, and calls out to find the handler. */
                mark(survey, at, at + 1, &leaving);
                if (find(survey, at + 1, EXIT_LENGTH_MAX + 2, EXACT(0xa9bf7be0)) >= 0)
                        mark(survey, at + 1, at + THROW_LENGTH, &lost);
                else
                        mark_exit(survey, at + 1, EXIT_LENGTH_MAX, &left);
        }
}

static void
survey_code(SurveyKind kind, const uint8_t *code, size_t size, uint32_t frame_size, GArray *stretches) {
        const Survey survey = { code, (ssize_t) (size / sizeof(uint32_t)), stretches };

        if (kind == SURVEY_ADAPTERS)
                survey_adapters(&survey);
        else if (kind == SURVEY_INTERPRETER)
                survey_interpreter(&survey);
        else
                survey_frames(&survey, kind == SURVEY_METHOD);
}

static size_t next_offset(const uint8_t *code, size_t size, size_t from, Opcode opcode) {
        const Survey survey = { code, (ssize_t) (size / sizeof(uint32_t)) };
        ssize_t at = find(&survey, (ssize_t) ((from + 3) / sizeof(uint32_t)), survey.length, opcode);

        return at < 0 ? size : at * sizeof(uint32_t);
}

static size_t next_stub(const uint8_t *code, size_t size, size_t from) {
        return next_offset(code, size, from, PUSH_RECORD);
}

static size_t next_return(const uint8_t *code, size_t size, size_t from) {
        return next_offset(code, size, from, BRANCH_OR_RETURN_TO_REGISTER);
}

/* With what the stub pushes itself, since no return address on the stack tells where that ends. */
static unsigned pushed_for(const char *stub) {
        return g_str_has_prefix(stub, "slow_subtype_check") ? 48 : 0;
}

static size_t loop_tail(const uint8_t code[LOOP_TAIL_MAX]) {
        const Survey survey = { code, LOOP_TAIL_MAX / sizeof(uint32_t) };

        /* ldr wzr, [register] */
        if (!is_at(&survey, 0, (Opcode){ 0xb940001f, 0xfffffc1f }))
                return 0;

        /* The first b.cond, cbz or cbnz that leads back to it or further. */
        for (ssize_t at = 1; at < survey.length; at++)
                if ((is_at(&survey, at, (Opcode){ 0x54000000, 0xff000010 }) ||
                     is_at(&survey, at, (Opcode){ 0x34000000, 0x7e000000 })) &&
                    (int32_t) (fetch(&survey, at) << 8) >> 13 <= -at)
                        return (at + 1) * sizeof(uint32_t);
        return 0;
}

static const HotspotCpu cpu = {
        .sized = { SAVED_AT(PLACE_FRAME_TOP, -8), VALUE_OF(PLACE_FRAME_TOP, 0),
                   SAVED_AT(PLACE_FRAME_TOP, -16) },
        .linked = { SAVED_AT(FP, 8), VALUE_OF(FP, 16), SAVED_AT(FP, 0) },
        .bare = { VALUE_OF(LR, 0), VALUE_OF(SP, 0) },
        .interpreted = { SAVED_AT(FP, 8), SAVED_AT(FP, -8), SAVED_AT(FP, 0), SAVED_AT(FP, -24) },
        .bytecode = SAVED_AT(FP, -72),
        .monitors = SAVED_AT(FP, -80),
        .bytecode_register = X22,
        .detours = { { SAVED_AT(FP, 8), VALUE_OF(FP, 16), SAVED_AT(FP, 0) } },
        .survey = survey_code,
        .next_stub = next_stub,
        .next_return = next_return,
        .pushed_for = pushed_for,
        .loop_tail = loop_tail,
};

const HotspotCpu *const arch_hotspot = &cpu;
