#include <string.h>

#include "arch/hotspot.h"

enum {
        RAX = 0,
        RBX = 3,
        RDI = 5,
        RBP = 6,
        RSP = 7,
        R11 = 11,
        R13 = 13
};

/* A prologue comes within this many bytes, after the checks of the receiver and of the class. */
#define PROLOGUE_END_MAX 256

static const Shape lost = {};
static const Shape fp_pushed = { SAVED_AT(RSP, 8), VALUE_OF(RSP, 16), SAVED_AT(RSP, 0) };
static const Shape fp_unsaved = { SAVED_AT(PLACE_FRAME_TOP, -8), VALUE_OF(PLACE_FRAME_TOP, 0) };

/* The interpreter is entered with the Method in rbx and the caller's sp in r13. */
static const Shape entering = { SAVED_AT(RSP, 0), VALUE_OF(R13, 0), {}, VALUE_OF(RBX, 0) };
static const Shape entering_popped = { VALUE_OF(RAX, 0), VALUE_OF(R13, 0), {}, VALUE_OF(RBX, 0) };
static const Shape entering_fp_pushed = { SAVED_AT(RSP, 8), VALUE_OF(R13, 0), {}, VALUE_OF(RBX, 0) };
static const Shape entering_linked = { SAVED_AT(RBP, 8), VALUE_OF(R13, 0), SAVED_AT(RBP, 0),
                                       VALUE_OF(RBX, 0) };
static const Shape entering_sp_saved = { SAVED_AT(RBP, 8), SAVED_AT(RBP, -8), SAVED_AT(RBP, 0),
                                         VALUE_OF(RBX, 0) };

static const Shape left = { SAVED_AT(RSP, 0), VALUE_OF(RBX, 0) };
static const Shape left_popped = { VALUE_OF(R13, 0), VALUE_OF(RBX, 0) };
static const Shape left_native = { SAVED_AT(RSP, 0), VALUE_OF(R11, 0) };
static const Shape left_native_popped = { VALUE_OF(RDI, 0), VALUE_OF(R11, 0) };

static const Shape adapting = { SAVED_AT(RSP, 0), VALUE_OF(R13, 0) };
static const Shape adapting_popped = { VALUE_OF(RAX, 0), VALUE_OF(R13, 0) };
static const Shape adapting_sp_unsaved = { VALUE_OF(RAX, 0), VALUE_OF(RSP, 0) };

typedef struct Survey {
        const uint8_t *code;
        size_t size;
        GArray *stretches;
} Survey;

/* The offset of the first match in [from, to), or -1. No idiom holds a byte that is a question mark, so
 * that stands for any. */
static ssize_t find_bytes(const Survey *survey, size_t from, size_t to, const char *idiom, size_t length) {
        to = MIN(to, survey->size);

        for (; from + length <= to; from++) {
                const uint8_t *first = memchr(survey->code + from, idiom[0], to - length - from + 1);
                if (!first)
                        break;

                size_t n = 1;
                while (n < length && (idiom[n] == '?' || (uint8_t) idiom[n] == first[n]))
                        n++;
                if (n == length)
                        return first - survey->code;
                from = first - survey->code;
        }
        return -1;
}

#define LENGTH(idiom) ((ssize_t) sizeof(idiom) - 1)
#define FIND(survey, from, to, idiom) find_bytes(survey, from, to, idiom, LENGTH(idiom))
#define IS_AT(survey, at, idiom) (FIND(survey, at, (at) + LENGTH(idiom), idiom) >= 0)
#define FOREACH_MATCH(at, survey, idiom)                                                                    \
        for (ssize_t at = -1; (at = FIND(survey, at + 1, SIZE_MAX, idiom)) >= 0;)

#define ENTER "\x55\x48\x8b\xec" /* push rbp; mov rbp, rsp */

static void mark(const Survey *survey, ssize_t start, ssize_t end, const Shape *shape) {
        Stretch stretch = { MAX(start, 0), end, shape };

        g_array_append_val(survey->stretches, stretch);
}

/* sub rsp, N; mov [rsp + N - 8], rbp. Returns the offset of the second. */
static ssize_t find_plain_prologue(const Survey *survey, size_t to, uint32_t frame_size) {
        uint32_t slot = frame_size - 16;
        char far[8] = "\x48\x89\xac\x24", near[] = { '\x48', '\x89', '\x6c', '\x24', (char) slot };

        memcpy(far + 4, &slot, sizeof(slot));
        return slot == 0  ? FIND(survey, 0, to, "\x48\x89\x2c\x24") :
               slot < 128 ? find_bytes(survey, 0, to, near, sizeof(near)) :
                            find_bytes(survey, 0, to, far, sizeof(far));
}

static void survey_prologues(const Survey *survey, uint32_t frame_size) {
        size_t first = PROLOGUE_END_MAX;

        /* mov [rsp - N], eax; push rbp; then sub rsp or mov rbp. Only the end of the first is matched, since
         * a jump is written over its start when the code is retired. A loop may have an entry of its own. */
        FOREACH_MATCH(at, survey, "\xff\x55\x48?\xec") {
                bool is_first = first == PROLOGUE_END_MAX && at < PROLOGUE_END_MAX;

                mark(survey, is_first ? 0 : at - 6, at + 2, &arch_hotspot->bare);
                mark(survey, at + 2, at + 6, &fp_pushed);
                if (is_first)
                        first = at;
        }

        ssize_t at = first == PROLOGUE_END_MAX ? find_plain_prologue(survey, first, frame_size) : -1;
        if (at >= 0) {
                mark(survey, 0, at, &arch_hotspot->bare);
                mark(survey, at, at + 1, &fp_unsaved);
        }
}

static void mark_epilogue(const Survey *survey, ssize_t pop) {
        /* cmp rsp, [r15 + N]; ja; ret */
        bool polls = IS_AT(survey, pop + 1, "\x49\x3b\xa7????\x0f\x87????\xc3");

        mark(survey, pop, pop + 1, &fp_pushed);
        mark(survey, pop + 1, pop + (polls ? 15 : 2), &arch_hotspot->bare);
}

static void survey_method(const Survey *survey, uint32_t frame_size) {
        survey_prologues(survey, frame_size);

        /* add rsp, N; pop rbp */
        FOREACH_MATCH(at, survey, "\x48\x83\xc4?\x5d")
        mark_epilogue(survey, at + 4);
        FOREACH_MATCH(at, survey, "\x48\x81\xc4??\0\0\x5d")
        mark_epilogue(survey, at + 7);

        /* Where that poll leads: mov r10, pc; mov [r15 + N], r10; jmp */
        FOREACH_MATCH(at, survey, "\x49\xba????????\x4d\x89\x97????\xe9")
        mark(survey, at, at + 18, &arch_hotspot->bare);

        /* The wrapper of a native method: leave; cmp [r15 + 8], 0; jne; ret; jmp */
        FOREACH_MATCH(at, survey, "\xc9\x49?\x7f\x08\0")
        mark(survey, at + 1, at + (survey->code[at + 2] == 0x83 ? 14 : 17), &arch_hotspot->bare);
}

static void survey_stubs(const Survey *survey, uint32_t frame_size) {
        FOREACH_MATCH(at, survey, ENTER) {
                mark(survey, at, at + 1, &arch_hotspot->bare);
                mark(survey, at + 1, at + 2, &fp_pushed);
        }

        /* leave or pop rbp, then ret */
        FOREACH_MATCH(at, survey, "\xc9\xc3")
        mark(survey, at + 1, at + 2, &arch_hotspot->bare);
        FOREACH_MATCH(at, survey, "\x5d\xc3")
        mark(survey, at + 1, at + 2, &arch_hotspot->bare);

        /* C2's ways into the runtime open as its methods do. */
        if (frame_size > 0 && IS_AT(survey, 0, "\x48\x81\xec????\x48\x89")) {
                mark(survey, 0, 1, &arch_hotspot->bare);
                mark(survey, 7, 8, &fp_unsaved);
        }
}

/* From compiled code to the interpreter, which wants the arguments beneath the return address. */
static void mark_adapter(const Survey *survey, ssize_t sub, ssize_t store_length) {
        ssize_t stored = sub + (IS_AT(survey, sub, "\x48\x83") ? 4 : 7) + store_length;
        ssize_t jump = FIND(survey, sub, sub + 4096, "\x48\x8b\x4b?\xff\xe1");

        mark(survey, sub, stored, &adapting_popped);
        if (jump >= stored)
                mark(survey, stored, jump + 5, &adapting);
}

static void survey_adapters(const Survey *survey) {
        /* In 17: pop rax; mov r13, rsp; sub rsp, N; mov [rsp], rax */
        FOREACH_MATCH(at, survey, "\x58\x4c\x8b\xec\x48?\xec") {
                mark(survey, at + 1, at + 2, &adapting_sp_unsaved);
                mark_adapter(survey, at + 4, 4);
        }

        /* In 21: lea r13, [rsp + 8]; pop rax; sub rsp, N; push rax */
        FOREACH_MATCH(at, survey, "\x4c\x8d\x6c\x24\x08\x58\x48?\xec")
        mark_adapter(survey, at + 6, 1);
}

/* The survey is of one of the interpreter's codelets. */
static void survey_interpreter(const Survey *survey) {
        /* pop rax; lea r14, [locals]; then, once they are zeroed: push rax; enter; push r13; push 0;
         * mov r13, [rbx + N]; lea r13, [r13 + N]; push rbx */
        ssize_t pop = FIND(survey, 0, SIZE_MAX, "\x58\x4c\x8d\x74\xcc\xf8");
        ssize_t push = pop < 0 ? -1 :
                                 FIND(survey, pop, SIZE_MAX,
                                      "\x50" ENTER "\x41\x55\x68\0\0\0\0\x4c\x8b\x6b?\x4d\x8d\x6d?\x53");
        if (push >= 0) {
                mark(survey, 0, pop + 1, &entering);
                mark(survey, pop + 1, push + 1, &entering_popped);
                mark(survey, push + 1, push + 2, &entering);
                mark(survey, push + 2, push + 5, &entering_fp_pushed);
                mark(survey, push + 5, push + 7, &entering_linked);
                mark(survey, push + 7, push + 21, &entering_sp_saved);
        }

        /* leave; pop r13; mov rsp, rbx; and later jmp r13 */
        FOREACH_MATCH(at, survey, "\xc9\x41\x5d\x48\x8b\xe3") {
                mark(survey, at + 1, at + 3, &left);
                mark(survey, at + 3, MAX(FIND(survey, at, at + 64, "\x41\xff\xe5") + 1, at + 6),
                     &left_popped);
        }

        /* leave; pop rdi; mov rsp, r11; jmp rdi */
        FOREACH_MATCH(at, survey, "\xc9\x5f\x49\x8b\xe3\xff\xe7") {
                mark(survey, at + 1, at + 2, &left_native);
                mark(survey, at + 2, at + 6, &left_native_popped);
        }

        /* An exception leaves the frame with its return address in rdx, and calls out to find the handler.
         * Entering a compiled loop leaves it in rcx. */
        FOREACH_MATCH(at, survey, "\xc9\x5a\x48\x8b\xe3\x49\x8b\x87")
        mark(survey, at + 1, at + 96, &lost);
        FOREACH_MATCH(at, survey, "\xc9\x5a\x48\x8b\xe3\x49\x3b\xa7??????\x49\xc7\x87????????\x49\x8b\x87")
        mark(survey, at + 1, at + 116, &lost);
        FOREACH_MATCH(at, survey, "\xc9\x59\x48\x8b\xe2")
        mark(survey, at + 1, at + 11, &lost);
}

static void
survey_code(SurveyKind kind, const uint8_t *code, size_t size, uint32_t frame_size, GArray *stretches) {
        const Survey survey = { code, size, stretches };

        switch (kind) {
        case SURVEY_METHOD:
                return survey_method(&survey, frame_size);
        case SURVEY_STUBS:
                return survey_stubs(&survey, frame_size);
        case SURVEY_ADAPTERS:
                return survey_adapters(&survey);
        case SURVEY_INTERPRETER:
                return survey_interpreter(&survey);
        }
}

static size_t next_stub(const uint8_t *code, size_t size, size_t from) {
        return MIN((size_t) FIND(&((Survey){ code, size }), from, size, ENTER), size);
}

static size_t next_return(const uint8_t *code, size_t size, size_t from) {
        return MIN((size_t) FIND(&((Survey){ code, size }), from, size, "\xc3"), size);
}

static unsigned pushed_for(const char *stub) {
        return g_str_has_prefix(stub, "slow_subtype_check") ? 16 : 0;
}

static size_t loop_tail(const uint8_t code[LOOP_TAIL_MAX]) {
        /* test [register], eax */
        const uint8_t *test = code + (code[0] == 0x41);
        if (test[0] != 0x85 || (test[1] & 0x38) != 0)
                return 0;

        /* The first conditional jump, short or near, that leads back to it or further. */
        for (int at = 2; at + 6 <= LOOP_TAIL_MAX; at++) {
                int32_t distance;

                memcpy(&distance, code + at + 2, sizeof(distance));
                if ((code[at] & 0xf0) == 0x70 && (int8_t) code[at + 1] <= -(at + 2))
                        return at + 2;
                if (code[at] == 0x0f && (code[at + 1] & 0xf0) == 0x80 && distance <= -(at + 6))
                        return at + 6;
        }
        return 0;
}

static const HotspotCpu cpu = {
        .sized = { SAVED_AT(PLACE_FRAME_TOP, -8), VALUE_OF(PLACE_FRAME_TOP, 0),
                   SAVED_AT(PLACE_FRAME_TOP, -16) },
        .linked = { SAVED_AT(RBP, 8), VALUE_OF(RBP, 16), SAVED_AT(RBP, 0) },
        .bare = { SAVED_AT(RSP, 0), VALUE_OF(RSP, 8) },
        /* Arguments and locals lie above the return address, so the caller's sp is kept apart. */
        .interpreted = { SAVED_AT(RBP, 8), SAVED_AT(RBP, -8), SAVED_AT(RBP, 0), SAVED_AT(RBP, -24) },
        .bytecode = SAVED_AT(RBP, -64),
        .monitors = SAVED_AT(RBP, -72),
        .bytecode_register = R13,
        .detours = { { VALUE_OF(RAX, 0), VALUE_OF(RSP, 0) }, { SAVED_AT(R13, 0), VALUE_OF(R13, 8) } },
        .survey = survey_code,
        .next_stub = next_stub,
        .next_return = next_return,
        .pushed_for = pushed_for,
        .loop_tail = loop_tail,
};

const HotspotCpu *const arch_hotspot = &cpu;
