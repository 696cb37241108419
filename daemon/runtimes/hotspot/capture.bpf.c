/* Notes which compiled method is running. By the time that its code is read, another may have taken its
 * place, and unlike a return address, the pc of an interrupt would fit that one just as well. */

#include "daemon/perf/capture.bpf.h"
#include "daemon/perf/words.bpf.h"
#include "daemon/runtimes/hotspot/capture-abi.h"

#define HOPS_MAX 64
#define STACK_WORDS 32
#define IDS_MAX 4

/* 0 unless the address is in a compiled method. Global, so that it is verified once. */
__noinline __u32 id_of_code(__u64 address) {
        const CaptureInput *input = capture_input();
        const JvmParameters *jvm = input ? (const JvmParameters *) input->target.parameters : NULL;
        CodeHeap heap = {};

        for (int i = 0; jvm && i < CODE_HEAPS_MAX; i++)
                if (address >= jvm->heaps[i].low && address < jvm->heaps[i].high)
                        heap = jvm->heaps[i];
        if (!jvm || !heap.map)
                return 0;

        __u64 segment = (address - heap.low) >> heap.shift;
        for (int i = 0; i < HOPS_MAX; i++) {
                __u8 step;

                if (bpf_probe_read_user(&step, sizeof(step), (void *) (heap.map + segment)) != 0 ||
                    step == SEGMENT_FREE)
                        break;
                if (step == 0) {
                        __u64 block = heap.low + (segment << heap.shift);

                        return (__u32) user_word(block + jvm->header_size_at) == jvm->nmethod_size ?
                                       user_word(block + jvm->id_at) :
                                       0;
                }
                segment -= step;
        }
        return 0;
}

CAPTURE_PROGRAM(perfd_hotspot) {
        const CaptureInput *input = capture_input();
        CaptureOutput *output = capture_output();
        __u64 words[STACK_WORDS], n = 0;

        if (!input || !output)
                return 0;

        __u32 *ids = (__u32 *) output->bytes;
        ids[0] = id_of_code(input->pc);
        if (ids[0] != 0)
                return capture_submit(sizeof(*ids));

        /* Nor is the call of a stub or of a small C function a place that the JVM records. */
        bpf_probe_read_user(words, sizeof(words), (void *) input->sp);
        for (int i = 0; i < ARCH_REGISTER_COUNT + STACK_WORDS && n < IDS_MAX; i++) {
                ids[n] = id_of_code(i < ARCH_REGISTER_COUNT ? input->registers[i] :
                                                              words[i - ARCH_REGISTER_COUNT]);
                n += ids[n] != 0;
        }
        return capture_submit(n * sizeof(*ids));
}
