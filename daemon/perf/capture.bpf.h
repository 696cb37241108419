/* For a runtime's capture program: a BPF program that the stack copier calls last, in the interrupt that
 * takes the sample, and only in processes that run that runtime. What it submits comes with the sample.
 *
 *      CAPTURE_PROGRAM(perfd_name) {
 *              const CaptureInput *input = capture_input();
 *              CaptureOutput *output = capture_output();
 *              …
 *              return capture_submit(size);
 *      }
 *
 * It should submit even if it has found nothing, which shows that the process is still known. It may have
 * maps, global functions and bpf_loop() callbacks of its own. */
#pragma once

#include "daemon/perf/capture-maps.bpf.h"

#define CAPTURE_PROGRAM(name) SEC("raw_tp") int name(void *context)

typedef struct CaptureOutput {
        CaptureHeader header;
        /* The verifier is more easily convinced if a write may run over the end. */
        __u8 bytes[CAPTURE_SIZE_MAX + 2048];
} CaptureOutput;

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(CaptureOutput));
        __uint(max_entries, 1);
} capture_outputs SEC(".maps");

static __always_inline CaptureOutput *capture_output(void) {
        return bpf_map_lookup_elem(&capture_outputs, &(__u32) { 0 });
}

/* An urgent one wakes perfd, so that it reads a name before the process is gone. That is costly. */
static __always_inline int capture_submit_as(__u64 size, int is_urgent) {
        const CaptureInput *input = capture_input();
        CaptureOutput *output = capture_output();

        if (!input || !output)
                return 0;

        output->header = (CaptureHeader) {
                { input->time, bpf_get_smp_processor_id(), 1 }, input->target.file, input->target.bias, size
        };
        asm volatile("" : "+r"(size)); /* So that it is this very register whose bound is checked. */
        if (size <= CAPTURE_SIZE_MAX)
                bpf_ringbuf_output(&copies, output, sizeof(CaptureHeader) + size,
                                   is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
        return 0;
}

static __always_inline int capture_submit(__u64 size) {
        return capture_submit_as(size, 0);
}
