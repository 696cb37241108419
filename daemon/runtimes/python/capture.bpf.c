/* CPython's capture program. */

#include "daemon/perf/capture.bpf.h"

#include "daemon/runtimes/python/follow.bpf.h"

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(Follower));
        __uint(max_entries, 1);
} python_follower SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(LineCache));
        __uint(max_entries, 1);
} python_lines SEC(".maps");

CAPTURE_PROGRAM(perfd_python) {
        const CaptureInput *input = capture_input();
        CaptureOutput *output = capture_output();
        Follower *follower = bpf_map_lookup_elem(&python_follower, &(__u32){ 0 });
        LineCache *lines = bpf_map_lookup_elem(&python_lines, &(__u32){ 0 });

        if (!input || !output || !follower || !lines)
                return 0;
        return capture_submit(python_follow(&(Context){ follower, lines, output->bytes }, input));
}
