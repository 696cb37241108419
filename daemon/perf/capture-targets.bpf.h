/* The part of the stack copier that finds out whether a process has a capture program, and calls it. */
#pragma once

#include <linux/auxvec.h>
#include <linux/elf.h>

#include "daemon/perf/capture-maps.bpf.h"
#include "daemon/perf/words.bpf.h"

#define AUXV_ENTRIES_MAX 20
#define PROGRAM_HEADERS_MAX 16
#define DYNAMIC_ENTRIES_MAX 96
#define LIBRARIES_MAX 96

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(CaptureTarget));
        __uint(max_entries, CAPTURE_TARGETS);
} capture_targets SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(__u32));
        __uint(max_entries, CAPTURE_PROGRAMS_MAX);
} capture_programs SEC(".maps");

/* The part of struct link_map that debuggers may rely on. */
typedef struct LinkMap {
        __u64 bias, name, dynamic, next;
} LinkMap;

static __always_inline void capture_keys(struct task_struct *task, __u64 started, CaptureKeys *ret) {
        struct mm_struct *mm = task->mm;
        struct inode *inode = mm->exe_file->f_inode;
        /* Not the device, which differs between the containers of one image. */
        __u64 program = key_mix(key_mix(0, inode->i_ino), inode->i_size);
        __u64 family = key_mix(key_mix(key_mix(program, mm->start_stack), mm->start_code), mm->mmap_base);

        ret->values[CAPTURE_KEY_PROGRAM] = program;
        ret->values[CAPTURE_KEY_FAMILY] = family;
        ret->values[CAPTURE_KEY_PROCESS] =
                key_mix(key_mix(family, started), bpf_get_current_pid_tgid() >> 32);
}

static __always_inline __u64 program_headers(struct mm_struct *mm) {
        const void *auxv = (void *) mm + bpf_core_field_offset(mm->saved_auxv);

        for (__u64 i = 0; i < AUXV_ENTRIES_MAX; i++) {
                __u64 entry[2];

                if (bpf_probe_read_kernel(entry, sizeof(entry), auxv + i * sizeof(entry)) == 0 &&
                    entry[0] == AT_PHDR)
                        return entry[1];
        }
        return 0;
}

/* Linkers put PT_PHDR first. */
static __always_inline __u64 dynamic_section(__u64 headers) {
        __u64 bias = headers - user_word(headers + __builtin_offsetof(Elf64_Phdr, p_vaddr));

        for (__u64 i = 1; i < PROGRAM_HEADERS_MAX; i++) {
                __u64 header = headers + i * sizeof(Elf64_Phdr);

                if ((__u32) user_word(header) == PT_DYNAMIC)
                        return bias + user_word(header + __builtin_offsetof(Elf64_Phdr, p_vaddr));
        }
        return 0;
}

/* The loader leaves the address of its struct r_debug in DT_DEBUG. Its second word heads the list. */
static __always_inline __u64 first_link_map(__u64 dynamic) {
        for (__u64 i = 0; i < DYNAMIC_ENTRIES_MAX; i++) {
                __u64 entry = dynamic + i * sizeof(Elf64_Dyn), tag = user_word(entry);

                if (tag == DT_DEBUG)
                        return user_word(user_word(entry + sizeof(tag)) + sizeof(__u64));
                if (tag == DT_NULL)
                        break;
        }
        return 0;
}

/* For a process that perfd has not met yet. A wrong answer is caught there, by the mappings. Each step is
 * verified once, because the result of the one before is opaque. */
static __always_inline int find_bias(struct mm_struct *mm, CaptureTarget *target) {
        volatile __u64 *cursor = &target->bias;
        LinkMap map;

        if (target->is_executable) {
                target->bias = mm->start_code - target->anchor;
                return 1;
        }

        *cursor = program_headers(mm);
        *cursor = dynamic_section(*cursor);
        *cursor = first_link_map(*cursor);
        map.next = *cursor;
        for (__u64 i = 0; i < LIBRARIES_MAX; i++) {
                if (bpf_probe_read_user(&map, sizeof(map), (void *) map.next) != 0)
                        break;
                if (map.dynamic - map.bias == target->anchor) {
                        target->bias = map.bias;
                        return 1;
                }
        }
        return 0;
}

static __always_inline const CaptureTarget *target_of(__u64 key) {
        const CaptureTarget *target =
                bpf_map_lookup_elem(&capture_targets, &(__u32) { key % CAPTURE_TARGETS });

        return target && target->key == key ? target : NULL;
}

/* Returns only if there is nothing to capture. */
static __always_inline void
capture(void *context, struct task_struct *task, const StackCopy *copy, __u64 top) {
        const __u64 *keys = copy->keys.values;
        const CaptureTarget *target = target_of(keys[CAPTURE_KEY_PROCESS])        ?:
                                              target_of(keys[CAPTURE_KEY_FAMILY]) ?:
                                              target_of(keys[CAPTURE_KEY_PROGRAM]);
        CaptureInput *input = target ? capture_input() : NULL;

        if (!input)
                return;

        input->target = *target;
        if (input->target.key == keys[CAPTURE_KEY_PROGRAM] && !find_bias(task->mm, &input->target))
                return;

        input->time = copy->header.time;
        input->stack_top = top;
        input->thread_pointer = ARCH_THREAD_POINTER(task);
        ARCH_READ_REGISTERS((struct pt_regs *) bpf_task_pt_regs(task), input);
        bpf_tail_call(context, &capture_programs, input->target.program);
}
