/* The maps that the stack copier shares with the capture programs. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "daemon/perf/capture-abi.h"

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
} copies SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(CaptureInput));
        __uint(max_entries, 1);
} capture_inputs SEC(".maps");

/* The kernel lends bpf_probe_read_user() only to programs under a GPL-compatible licence. */
char program_license[] SEC("license") = "GPL";

static __always_inline CaptureInput *capture_input(void) {
        return bpf_map_lookup_elem(&capture_inputs, &(__u32) { 0 });
}
