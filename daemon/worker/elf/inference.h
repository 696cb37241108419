/* Unwind rules for code that came without any, worked out from its instructions. */
#pragma once

#include "daemon/worker/elf/trace.h"
#include "daemon/worker/source.h"

typedef struct Inference Inference;

Inference *inference_new(uint64_t entry_point);
void inference_free(Inference *inference);

/* After each batch of look-ups, each of which may trace only so much. */
void inference_rest(Inference *inference);

/* Hand-written code often has rules that ignore its pushes, or count them the wrong way. If the answer's
 * rule for this function is in doubt, it is replaced with what the instructions show. */
void inference_correct(
        Inference *inference, const Text *text, Stretch function, uint64_t address, Answer *answer);

/* Sets the answer's rule and function, and narrows it. The stretch is all that lies between the known
 * functions on either side of the address. */
void inference_look_up(
        Inference *inference, const Text *text, Stretch stretch, uint64_t address, Answer *answer);
