/* Small things that several BPF programs need. */
#pragma once

#include <linux/types.h>

static __always_inline __u64 key_mix(__u64 key, __u64 value) {
        key = (key ^ value) * 0x9e3779b97f4a7c15;
        return key ^ key >> 32;
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 address) {
        __u64 word = 0;

        bpf_probe_read_user(&word, sizeof(word), (void *) address);
        return word;
}
