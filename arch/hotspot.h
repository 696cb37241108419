/* How the code that HotSpot generates uses the CPU's registers and stack. It has no unwind rules, so the
 * stretches where a frame is half built or half gone are found by the idioms that HotSpot emits there. */
#pragma once

#include "arch/arch.h"

typedef enum PlaceKind {
        PLACE_NONE,
        PLACE_VALUE, /* base + offset */
        PLACE_SAVED, /* the word there */
} PlaceKind;

/* A base besides the registers: sp plus the size that the JVM gives for the code's frame. */
#define PLACE_FRAME_TOP ARCH_REGISTER_COUNT

typedef struct Place {
        uint8_t kind, base;
        int16_t offset;
} Place;

/* clang-format off */
#define VALUE_OF(base, offset) { PLACE_VALUE, base, offset }
#define SAVED_AT(base, offset) { PLACE_SAVED, base, offset }
/* clang-format on */

/* Where the caller's registers are, and the Method of an interpreted frame. An fp with no place is
 * unchanged, and with no place for pc the caller is lost. */
typedef struct Shape {
        Place pc, sp, fp, method;
} Shape;

typedef enum SurveyKind {
        SURVEY_METHOD,
        SURVEY_STUBS,
        SURVEY_ADAPTERS,
        SURVEY_INTERPRETER,
} SurveyKind;

/* Offsets into the code at which the frame has a shape other than the usual one. */
typedef struct Stretch {
        uint32_t start, end;
        const Shape *shape;
} Stretch;

#define LOOP_TAIL_MAX 96

typedef struct HotspotCpu {
        Shape sized;       /* a whole frame of the given size */
        Shape linked;      /* one that fp points into */
        Shape bare;        /* none */
        Shape interpreted; /* a whole frame of the interpreter */
        Place bytecode;    /* of an interpreted frame: where it was at its last call */
        Place monitors; /* of an interpreted frame: the last fixed word, which points at or below itself */
        uint8_t bytecode_register;
        Shape detours[2]; /* to be tried in an adapter that has moved its return address */

        /* Appends to an array of Stretch, in no order. frame_size is in bytes. */
        void (*survey)(
                SurveyKind kind, const uint8_t *code, size_t size, uint32_t frame_size, GArray *stretches);
        /* The offset of the first stub that opens a frame at or after from, or size. */
        size_t (*next_stub)(const uint8_t *code, size_t size, size_t from);
        /* Likewise, of what may be the first return. */
        size_t (*next_return)(const uint8_t *code, size_t size, size_t from);
        /* The bytes that a compiled method pushes below its frame before it calls the stub of this name. */
        unsigned (*pushed_for)(const char *stub);
        /* If the code opens with the safepoint of a loop, the bytes up to the end of the loop. Else 0. */
        size_t (*loop_tail)(const uint8_t code[LOOP_TAIL_MAX]);
} HotspotCpu;

extern const HotspotCpu *const arch_hotspot;
