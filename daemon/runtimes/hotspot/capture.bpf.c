/* Notes which compiled method each word of the stack points into. By the time that the code is read, some
 * other may have taken its place. The daemon's unwinder picks the words that are return addresses. */

#include "daemon/perf/capture.bpf.h"
#include "daemon/perf/copier-abi.h"
#include "daemon/perf/words.bpf.h"
#include "daemon/runtimes/hotspot/capture-abi.h"

#define WORD sizeof(__u64)
#define BLOCK_WORDS (COPY_BLOCK_SIZE / WORD)
#define HOPS_MAX 32

typedef struct Scratch {
        __u64 n_sightings, last_sighted;
        __u64 block[1 + BLOCK_WORDS]; /* of the stack, after the last word of the one before */
} Scratch;

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(Scratch));
        __uint(max_entries, 1);
} hotspot_scratch SEC(".maps");

/* Global functions are verified once however often they are called, but can be given only numbers. */
#define FIND_STATE()                                                                                        \
        const CaptureInput *input = capture_input();                                                        \
        Scratch *scratch = bpf_map_lookup_elem(&hotspot_scratch, &(__u32){ 0 });                            \
        CaptureOutput *output = capture_output();                                                           \
        if (!input || !scratch || !output)                                                                  \
                return 0;                                                                                   \
        const JvmParameters *jvm = (const JvmParameters *) input->target.parameters;                        \
        [[maybe_unused]] JvmCapture *capture = (JvmCapture *) output->bytes

static __always_inline __u32 id_of_code(const JvmParameters *jvm, __u64 address) {
        CodeHeap heap = {};

        for (int i = 0; i < CODE_HEAPS_MAX; i++)
                if (address >= jvm->cache.heaps[i].low && address < jvm->cache.heaps[i].high)
                        heap = jvm->cache.heaps[i];

        __u64 segment = (address - heap.low) >> heap.shift;
        for (int i = 0; heap.map && i < HOPS_MAX; i++) {
                __u8 step;

                if (bpf_probe_read_user(&step, sizeof(step), (void *) (heap.map + segment)) != 0 ||
                    step == SEGMENT_FREE)
                        break;
                if (step == 0)
                        return user_word(heap.low + (segment << heap.shift) + jvm->id_at);
                segment -= step;
        }
        return 0;
}

/* Reading at a bad address is slow, so what cannot be a frame is told apart first. */
static __always_inline __u32 id_of_frame(const JvmParameters *jvm, __u64 fp, __u64 sp) {
        __u64 method = fp - sp < COPY_BLOCKS_MAX * COPY_BLOCK_SIZE ? user_word(fp + jvm->method_at) : 0;
        __u64 constant = method > COPY_BLOCK_SIZE ? user_word(method + jvm->const_at) : 0;

        return constant > COPY_BLOCK_SIZE ? method_id(method, constant, user_word(constant + jvm->pool_at),
                                                      user_word(constant + jvm->name_at)) :
                                            0;
}

/* fp is that of the frame whose code this would be. */
__noinline int sight(__u64 address, __u64 fp) {
        FIND_STATE();
        __u64 n = scratch->n_sightings;
        int is_interpreter = address - jvm->cache.interpreter < jvm->cache.interpreter_size;

        if (n >= JVM_SIGHTINGS_MAX || (address == scratch->last_sighted && !is_interpreter))
                return 0;

        capture->sightings[n] = (JvmSighting){
                address - jvm->cache.low,
                is_interpreter ? id_of_frame(jvm, fp, input->sp) : id_of_code(jvm, address),
        };
        scratch->n_sightings++;
        scratch->last_sighted = address;
        return 0;
}

static long scan_block(__u32 index, void *unused) {
        FIND_STATE();
        __u64 start = input->sp - input->sp % COPY_BLOCK_SIZE + index * COPY_BLOCK_SIZE;
        __u64 low = jvm->cache.low, size = jvm->cache.high - low, *block = scratch->block;

        block[0] = block[BLOCK_WORDS];
        bpf_probe_read_user(block + 1, COPY_BLOCK_SIZE, (void *) start);

        /* Each frame has its caller's fp just below its return address. */
#pragma unroll 8
        for (__u64 i = 0; i < BLOCK_WORDS; i++)
                if (__builtin_expect(block[i + 1] - low < size, 0) && start + i * WORD >= input->sp)
                        sight(block[i + 1], block[i]);
        return 0;
}

CAPTURE_PROGRAM(perfd_hotspot) {
        FIND_STATE();
        __u64 low = jvm->cache.low, size = jvm->cache.high - low;
        __u64 n_blocks = input->stack_top ?
                                 (input->stack_top - 1) / COPY_BLOCK_SIZE - input->sp / COPY_BLOCK_SIZE + 1 :
                                 COPY_BLOCKS_BLIND;

        scratch->n_sightings = scratch->last_sighted = 0;
        if (input->pc - low < size)
                sight(input->pc, input->fp);
        for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
                if (input->registers[i] - low < size)
                        sight(input->registers[i], input->fp);
        bpf_loop(n_blocks < COPY_BLOCKS_MAX ? n_blocks : COPY_BLOCKS_MAX, scan_block, NULL, 0);

        capture->n_unloads = jvm->unloads_address ? user_word(jvm->unloads_address) + 1 : 0;
        capture->is_whole = scratch->n_sightings < JVM_SIGHTINGS_MAX;
        return capture_submit(sizeof(JvmCapture) + scratch->n_sightings * sizeof(JvmSighting));
}
