/* Notes which function each JavaScript frame is running. A frame only points at its function, which the
 * garbage collector may have moved or freed by the time the sample is read.
 *
 * C code may use the frame pointer's register for anything, so the frames cannot be followed from it.
 * Instead every word that points at something like a frame is noted, and the daemon's unwinder picks the
 * real ones. */

#include "daemon/perf/capture.bpf.h"
#include "arch-v8.h"
#include "daemon/perf/words.bpf.h"
#include "daemon/runtimes/v8/capture-abi.h"

typedef struct V8Heap {
        V8Layout layout;
} V8Heap;

__u64 load_word(__u64 address);

static __always_inline __u64 v8_word(V8Heap *heap, __u64 address) {
        return load_word(address);
}

#include "daemon/runtimes/v8/objects.h"

#define SIGHTINGS_MAX (CAPTURE_SIZE_MAX / sizeof(V8Sighting))
#define BLOCK_WORDS 512ULL
#define BLOCK_SIZE (BLOCK_WORDS * V8_WORD)
#define BLIND_STACK_SIZE (8 * BLOCK_SIZE)

#define LINES 128
#define LINE_WORDS 16ULL
#define LINE_SIZE (LINE_WORDS * V8_WORD)

#define HEAP_PAGE_SIZE (256ULL << 10)
#define SEARCH_STEPS_MAX 4096 /* for one sample */

#define SEEN_SLOTS 16384
#define DISTANCE_SLOTS 16384

/* In nanoseconds. perfd is woken ten times a second at most, and in the long run once a second. */
#define URGENT_INTERVAL 100000000ULL
#define URGENT_COST 1000000000ULL
#define URGENT_CREDIT (120 * URGENT_COST)

typedef struct Scratch {
        __u64 n_sightings;
        __u64 steps_left, search_at;
        __u64 has_news;
        __u64 block[BLOCK_WORDS]; /* of the stack */

        /* What this sample has read of the heap. Frames have maps and scripts in common, and a read costs
         * far more than a look-up. */
        __u64 addresses[LINES];
        __u64 lines[LINES][LINE_WORDS];
} Scratch;

/* Races cost no more than a wake-up or a search. */
typedef struct Seen {
        __u64 urgent_at, paid_at;
        __u32 hashes[SEEN_SLOTS];
        __u16 distances[DISTANCE_SLOTS]; /* from a pc back to the start of its code, as last found */
} Seen;

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(Scratch));
        __uint(max_entries, 1);
} v8_scratch SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(Seen));
        __uint(max_entries, 1);
} v8_seen SEC(".maps");

__noinline __u64 load_word(__u64 address) {
        Scratch *scratch = bpf_map_lookup_elem(&v8_scratch, &(__u32){ 0 });
        __u64 start = address - address % LINE_SIZE, slot = (start / LINE_SIZE ^ start >> 18) % LINES;

        if (!scratch || start == 0)
                return 0;

        if (scratch->addresses[slot] != start) {
                scratch->addresses[slot] = start;
                bpf_probe_read_user(scratch->lines[slot], LINE_SIZE, (void *) start);
        }
        return scratch->lines[slot][address / V8_WORD % LINE_WORDS];
}

/* Global functions are verified once however often they are called, but can be given only numbers. */
#define FIND_STATE()                                                                                        \
        CaptureInput *input = capture_input();                                                              \
        Scratch *scratch = bpf_map_lookup_elem(&v8_scratch, &(__u32){ 0 });                                 \
        CaptureOutput *output = capture_output();                                                           \
        if (!input || !scratch || !output)                                                                  \
                return 0;                                                                                   \
        V8Heap *heap = (V8Heap *) input->target.parameters

/* Once the output is full, a spare one beyond its end. */
static __always_inline V8Sighting *next_sighting(const Scratch *scratch, CaptureOutput *output) {
        __u64 index = scratch->n_sightings;

        barrier_var(index);
        return (V8Sighting *) output->bytes + (index < SIGHTINGS_MAX ? index : SIGHTINGS_MAX);
}

static long search_step(__u32 index, void *unused) {
        FIND_STATE();

        if (v8_code_at(heap, scratch->search_at))
                return 1;
        scratch->search_at -= ARCH_V8_CODE_ALIGNMENT;
        scratch->steps_left--;
        return 0;
}

/* Where the page's code starts, if pc lies in one of V8's pages of code. */
__noinline __u64 code_area(__u64 pc) {
        FIND_STATE();
        const V8Layout *layout = &heap->layout;
        __u64 page = pc & ~(HEAP_PAGE_SIZE - 1);
        __u64 metadata = layout->page_metadata ? v8_word(heap, page + layout->page_metadata) : page;

        if (!v8_is_pointer(metadata + 1))
                return 0;

        __u64 flags = v8_word(heap, (layout->has_flags_in_metadata ? metadata : page) + layout->page_flags);
        __u64 area = v8_word(heap, metadata + layout->area_start);
        if (!(flags >> layout->page_executable_bit & 1) || area <= page || area > pc)
                return 0;
        return pc < v8_word(heap, metadata + layout->area_end) ? area : 0;
}

/* The Code object that starts last before pc. */
__noinline __u64 search_code(__u64 pc) {
        FIND_STATE();
        Seen *seen = bpf_map_lookup_elem(&v8_seen, &(__u32){ 0 });
        __u64 area = code_area(pc), start = pc - pc % ARCH_V8_CODE_ALIGNMENT;

        if (!area || !seen)
                return 0;

        /* Most are return addresses, whose code is still where it was. */
        __u16 *distance = &seen->distances[key_mix(0, start) % DISTANCE_SLOTS];
        __u64 hint = start - (__u64) *distance * ARCH_V8_CODE_ALIGNMENT;
        __u64 code = hint >= area ? v8_code_at(heap, hint) : 0;
        if (code && pc - hint < v8_int(heap, code + heap->layout.code_size))
                return code;

        __u64 n_steps = (pc - area) / ARCH_V8_CODE_ALIGNMENT + 1;
        scratch->search_at = start;
        bpf_loop(n_steps < scratch->steps_left ? n_steps : scratch->steps_left, search_step, NULL, 0);
        *distance = (start - scratch->search_at) / ARCH_V8_CODE_ALIGNMENT;
        return v8_code_at(heap, scratch->search_at);
}

/* Fills in the next sighting's code. Returns the function that it was made for, if it is optimised. */
__noinline __u64 describe_code(__u64 code) {
        FIND_STATE();
        V8Sighting *sighting = next_sighting(scratch, output);

        if (!code)
                return 0;

        __u64 data = v8_describe_code(heap, code, &sighting->code);
        return data ? v8_optimized_function(heap, data) : 0;
}

/* Completes the next sighting. */
__noinline int keep_sighting(__u64 link, __u64 frame, __u64 shared) {
        FIND_STATE();
        V8Sighting *sighting = next_sighting(scratch, output);
        Seen *seen = bpf_map_lookup_elem(&v8_seen, &(__u32){ 0 });

        if (!seen)
                return 0;

        sighting->link = link;
        sighting->frame = frame;
        sighting->shared = shared;
        v8_identify(heap, shared, &sighting->identity);
        scratch->n_sightings += scratch->n_sightings < SIGHTINGS_MAX;

        __u64 hash = (shared ^ (__u64) sighting->code.optimization_id << 48) * 0x9e3779b97f4a7c15;
        __u32 *slot = &seen->hashes[(hash >> 48) % SEEN_SLOTS], check = hash >> 16;
        scratch->has_news |= *slot ^ check;
        *slot = check;
        return 0;
}

/* The JSFunction of the frame at fp. */
__noinline __u64 frame_function(__u64 fp) {
        FIND_STATE();

        if (fp + V8_FRAME_FUNCTION < input->sp || !v8_is_pointer(v8_word(heap, fp + V8_FRAME_MARKER)))
                return 0;

        V8Object function = v8_field(heap, fp + V8_FRAME_FUNCTION);
        return function.type - heap->layout.function_type < V8_FUNCTION_TYPES ? function.address : 0;
}

/* Describes the code that holds pc, and failing that the function's own. They differ when a loop has been
 * optimised on its own, and when the function has been compiled again since it was called. */
__noinline __u64 describe_code_at(__u64 pc, __u64 function) {
        FIND_STATE();
        V8Sighting *sighting = next_sighting(scratch, output);

        sighting->code = (V8Code){};
        __u64 own = function && heap->layout.function_code ?
                            v8_as(v8_field(heap, function + heap->layout.function_code),
                                  heap->layout.code_type) :
                            0;
        __u64 optimized = describe_code(own);
        __u64 found = v8_code_holds(&sighting->code, pc) ? 0 : search_code(pc);
        return found ? describe_code(found) : optimized;
}

__noinline int sight_frame(__u64 link, __u64 fp, __u64 function, __u64 pc) {
        FIND_STATE();
        V8Sighting *sighting = next_sighting(scratch, output);
        __u64 shared =
                v8_as(v8_field(heap, function + heap->layout.function_shared), heap->layout.shared_type);

        if (!shared)
                return 0;

        if (describe_code_at(pc, function) != shared)
                sighting->code = (V8Code){};
        return keep_sighting(link, fp - input->sp, shared);
}

/* The code that was interrupted may not have built its frame yet, or have none. */
__noinline int sight_innermost(void) {
        FIND_STATE();
        V8Sighting *sighting = next_sighting(scratch, output);
        __u64 function = frame_function(input->fp), shared = describe_code_at(input->pc, function);
        __u64 pc = input->pc;

        int is_found = v8_code_holds(&sighting->code, pc);
        if (is_found && shared)
                keep_sighting(0, V8_NO_FRAME, shared);
        if (!function)
                return 0;

        if (!is_found || (shared && shared + 1 != v8_word(heap, function + heap->layout.function_shared)))
                pc = ARCH_V8_LEAF_RETURN(input->registers, v8_word(heap, input->sp));
        return sight_frame(0, input->fp, function, pc);
}

typedef struct Scan {
        Scratch *scratch;
        __u64 sp, top;
} Scan;

static long scan_word(__u32 index, Scan *scan) {
        __u64 address = scan->sp + (__u64) index * V8_WORD, *block = scan->scratch->block;

        if (index == 0 || address % BLOCK_SIZE == 0)
                bpf_probe_read_user(block, BLOCK_SIZE, (void *) (address - address % BLOCK_SIZE));

        __u64 fp = block[address / V8_WORD % BLOCK_WORDS];
        if (fp <= address || fp > scan->top || fp % V8_WORD != 0)
                return 0;

        __u64 function = frame_function(fp);
        if (function)
                sight_frame(address - scan->sp, fp, function, load_word(address + V8_WORD));
        return scan->scratch->n_sightings >= SIGHTINGS_MAX;
}

static __always_inline int may_be_urgent(Seen *seen, __u64 now) {
        if (now < seen->urgent_at || now + URGENT_CREDIT < seen->paid_at)
                return 0;

        seen->urgent_at = now + URGENT_INTERVAL;
        seen->paid_at = (seen->paid_at > now ? seen->paid_at : now) + URGENT_COST;
        return 1;
}

CAPTURE_PROGRAM(perfd_v8) {
        FIND_STATE();
        Scan scan = { scratch, input->sp, input->stack_top ?: input->sp + BLIND_STACK_SIZE };
        Seen *seen = bpf_map_lookup_elem(&v8_seen, &(__u32){ 0 });

        if (!seen || !heap->layout.shared_type)
                return 0;

        for (int i = 0; i < LINES; i++)
                ((volatile __u64 *) scratch->addresses)[i] = 0;
        scratch->n_sightings = scratch->has_news = 0;
        scratch->steps_left = SEARCH_STEPS_MAX;
        sight_innermost();
        bpf_loop((scan.top - scan.sp) / V8_WORD, scan_word, &scan, 0);

        /* A name can be read only while its function is still there. */
        return capture_submit_as(scratch->n_sightings * sizeof(V8Sighting),
                                 scratch->has_news && may_be_urgent(seen, input->time));
}
