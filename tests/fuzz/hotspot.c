/* The memory of a JVM, which is walked, read, changed and walked again. Its last bytes are the stack. */

#include <elf.h>

#include "daemon/runtimes/hotspot/step.h"
#include "tests/fuzz/memory.h"

#define BASE 0x10000
#define STACK_SIZE 512
#define STEPS_MAX 128

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __wrap_runtime_append(RuntimeWalk *walk, const Frame *frame);
const Frame *__wrap_runtime_frame_keep(RuntimeWalk *walk, uint64_t key, const Frame *frame);

void __wrap_runtime_append(RuntimeWalk *walk, const Frame *frame) {
        g_assert(g_utf8_validate(frame->name, -1, NULL));
        g_assert(!frame->source || g_utf8_validate(frame->source, -1, NULL));
}

const Frame *__wrap_runtime_frame_keep(RuntimeWalk *walk, uint64_t key, const Frame *frame) {
        return frame;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Returns whether it has to be done again after a read. */
static bool walk_stack(Jvm *jvm, const Registers *registers, nsec_t time) {
        size_t stack_at = memory.size - STACK_SIZE;
        /* Part of the stack serves as the capture too. */
        size_t capture_size = registers->values[registers->abi->result] % STACK_SIZE;
        g_autofree uint8_t *capture = g_memdup2(memory.bytes + stack_at, capture_size);
        Evidence evidence = evidence_of(&(Capture){ capture, capture_size });
        Lookup lookup = { jvm, time, &evidence, .may_ask = true };
        Mappings mappings = { .n = 1, .items = &(Mapping){ .start = 1, .end = BASE } };
        Unwinder unwinder;
        RuntimeWalk walk = { .unwinder = &unwinder, .space = &(AddressSpace){ .mappings = &mappings } };

        jvm_prefetch(jvm, &evidence);
        unwinder_init(&unwinder, registers,
                      (StackView){ BASE + stack_at, memory.bytes + stack_at, STACK_SIZE }, (CallChain){});
        for (unsigned i = 0; i < STEPS_MAX && code_cache_find(&jvm->cache, unwinder_address(&unwinder)); i++)
                if (jvm_step(&lookup, &walk) != RUNTIME_STEPPED)
                        break;
        return lookup.n_asked > 0;
}

static void name_sample(Jvm *jvm, const Registers *registers) {
        nsec_t time = clock_now(CLOCK_MONOTONIC);

        for (unsigned i = 0; i < 4 && walk_stack(jvm, registers, time); i++)
                jvm_refresh(jvm, &(Target){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Input input = { data, size };
        Registers registers = { arch_abi_of_elf(EM_X86_64, sizeof(uint64_t)) };
        uint64_t exports[EXPORT_COUNT];

        FOREACH_ARRAY (value, registers.values, ARCH_REGISTER_COUNT)
                *value = BASE + TAKE(&input, uint16_t);
        size_t changed_at = TAKE(&input, uint16_t);
        if (!registers.abi || input.size < STACK_SIZE)
                return 0;

        g_autofree uint8_t *copy = memory_fill(BASE, &input, input.size);
        for (JvmExport i = 0; i < EXPORT_COUNT; i++)
                exports[i] = BASE + i * sizeof(uint64_t);

        Jvm *jvm = jvm_new(exports);
        jvm_refresh(jvm, &(Target){});
        if (jvm->state == JVM_READY) {
                name_sample(jvm, &registers);
                copy[changed_at % memory.size]++;
                name_sample(jvm, &registers);
        }
        jvm_free(jvm);
        return 0;
}
