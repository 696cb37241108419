/* Follows the current thread's Python frames, and writes down their names and lines. Everything is read at
 * the sample, the names too, since a code object may be freed, or the process gone, a moment later. The
 * thread stands still meanwhile, so its frames keep all of that alive.
 *
 * It needs only bpf_probe_read_user() and bpf_loop(), so a fuzzer can run it outside the kernel. */
#pragma once

#include "daemon/perf/capture-abi.h"
#include "daemon/perf/words.bpf.h"
#include "daemon/runtimes/python/lines.bpf.h"

/* The bounds on the time that one interrupt takes. */
#define THREADS_MAX 2048
#define FRAMES_MAX 8192
#define LINE_BYTES_MAX 32768

/* pthread_self() is the thread pointer, or lies just below it. */
#define THREAD_DESCRIPTOR_MAX 4096

#define FRAME_HEAD_SIZE 72
#define CODE_HEAD_MAX 255
#define TEXT_SLOTS 256
#define LINE_SLOTS 16384

/* Keeps the compiler from using a copy of the value whose bounds the verifier does not know. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#define FIELD(type, bytes, offset) (*(const type *) ((bytes) + ((offset) & (256 - sizeof(type)))))

typedef struct TextSlot {
        __u64 address, time;
        __u64 place;
} TextSlot;

/* It lies in a map, where the verifier does not track values, so that each loop is verified once. */
typedef struct Follower {
        PythonLayout layout;
        __u64 time, thread_pointer;

        __u64 interpreter, thread;
        __u64 c_frame, frame;
        __u64 outer_c_frame, outer_frame; /* where the frames of c_frame end */
        __u64 code_type;
        __u64 size;
        __u32 line_budget;
        __u32 n_entries, is_done;

        alignas(8) __u8 frame_head[256], code_head[256];
        TextSlot texts[TEXT_SLOTS]; /* the strings that this capture has already */
        LineSearch search;
} Follower;

/* Lines that were found before, by any CPU. Each is a word with the line below part of its key. */
typedef struct LineCache {
        __u64 slots[LINE_SLOTS];
} LineCache;

typedef struct Context {
        Follower *follower;
        LineCache *lines;
        __u8 *output; /* with room for a text beyond CAPTURE_SIZE_MAX */
} Context;

static __always_inline PythonRecord *record_at(const Context *context, __u64 place) {
        OPAQUE(place);
        return (PythonRecord *) (context->output + (place <= CAPTURE_SIZE_MAX ? place : 0));
}

static __always_inline void write_record(const Context *context, PythonRecord record) {
        *record_at(context, context->follower->size) = record;
        context->follower->size += sizeof(record);
}

/* Returns the place of its record. */
static __noinline __u64 write_text(const Context *context, __u64 string) {
        Follower *follower = context->follower;
        TextSlot *slot = &follower->texts[(string >> 4 ^ string >> 12) % TEXT_SLOTS];
        __u64 head[PYTHON_STRING_STATE / 8 + 1], place = follower->size;

        if (slot->address == string && slot->time == follower->time)
                return slot->place;
        if (bpf_probe_read_user(head, sizeof(head), (void *) string) != 0)
                return PYTHON_NO_TEXT;

        /* Only an instance of a subclass of str keeps its characters elsewhere. */
        __u64 state = head[PYTHON_STRING_STATE / 8], width = PYTHON_STRING_WIDTH(state);
        __u64 size = head[PYTHON_STRING_LENGTH / 8] * width;
        __u64 characters = string + (state & PYTHON_STRING_ASCII ? follower->layout.ascii_size :
                                                                   follower->layout.compact_size);
        PythonRecord *record = record_at(context, place);

        OPAQUE(size);
        if (size > PYTHON_TEXT_SIZE_MAX)
                size = PYTHON_TEXT_SIZE_MAX;
        if (!(state & PYTHON_STRING_COMPACT) ||
            bpf_probe_read_user(record + 1, size, (void *) characters) != 0)
                return PYTHON_NO_TEXT;

        *record = (PythonRecord) { .text = { PYTHON_RECORD_TEXT, width, size } };
        follower->size += sizeof(*record) + (size + 7) / 8 * 8;
        *slot = (TextSlot) { string, follower->time, place };
        return place;
}

static __noinline __u64 find_line(const Context *context, __u64 code, __u64 instruction) {
        Follower *follower = context->follower;
        const PythonLayout *layout = &follower->layout;
        __u64 table = FIELD(__u64, follower->code_head, layout->code_lines);
        __s32 first_line = FIELD(__s32, follower->code_head, layout->code_first_line);
        __u64 head[PYTHON_BYTES_DATA / 8 + 1];

        /* Addresses are used again, so the sizes and the start of the table are part of the key. */
        if (bpf_probe_read_user(head, sizeof(head), (void *) table) != 0)
                return 0;

        __u64 key = key_mix(key_mix(key_mix(code, table), instruction), first_line);
        key = key_mix(key_mix(key, head[PYTHON_BYTES_SIZE / 8]), head[PYTHON_BYTES_DATA / 8]);
        key = key_mix(key, FIELD(__u64, follower->code_head, PYTHON_BYTES_SIZE));

        volatile __u64 *slot = &context->lines->slots[key % LINE_SLOTS];
        __u64 known = *slot;
        if ((known ^ key) <= PYTHON_LINE_MAX)
                return known & PYTHON_LINE_MAX;

        __s64 line = line_search(&follower->search, table, first_line, instruction, &follower->line_budget);
        if (line < 0)
                return 0;
        *slot = (key & ~(__u64) PYTHON_LINE_MAX) | line;
        return line;
}

/* By the sizes in its type, which also bear the layout out. The address of PyCode_Type will not do, since a
 * program that embeds Python may have a copy of its own. */
static __always_inline int is_code(Follower *follower) {
        __u64 type = FIELD(__u64, follower->code_head, PYTHON_OBJECT_TYPE), sizes[2];

        if (type != follower->code_type &&
            (bpf_probe_read_user(sizes, sizeof(sizes), (void *) (type + PYTHON_TYPE_BASIC_SIZE)) != 0 ||
             sizes[0] != follower->layout.code_instructions || sizes[1] != PYTHON_INSTRUCTION_SIZE))
                return 0;
        follower->code_type = type;
        return 1;
}

/* Returns whether it is a frame at all. */
static __noinline int write_frame(const Context *context) {
        Follower *follower = context->follower;
        const PythonLayout *layout = &follower->layout;
        __u64 code = FIELD(__u64, follower->frame_head, layout->frame_code);

        if (bpf_probe_read_user(follower->code_head, layout->code_instructions & CODE_HEAD_MAX,
                                (void *) code) != 0 ||
            !is_code(follower))
                return 0;

        /* As in a traceback, a frame does not count until its prologue has run. Some never get that far. */
        __s64 offset = (__s64) (FIELD(__u64, follower->frame_head, layout->frame_instruction) - code -
                                layout->code_instructions);
        if (FIELD(__u8, follower->frame_head, layout->frame_owner) != PYTHON_OWNED_BY_GENERATOR &&
            offset < (__s64) FIELD(__s32, follower->code_head, layout->code_first_traceable) *
                             PYTHON_INSTRUCTION_SIZE)
                return 1;

        PythonRecord record = { .frame.type = PYTHON_RECORD_FRAME };
        record.frame.name = write_text(context, FIELD(__u64, follower->code_head, layout->code_name));
        record.frame.file = write_text(context, FIELD(__u64, follower->code_head, layout->code_file));
        record.frame.line =
                find_line(context, code, offset < 0 ? 0 : (__u64) offset / PYTHON_INSTRUCTION_SIZE);
        write_record(context, record);
        return 1;
}

static __always_inline long finish(const Context *context, __u8 type) {
        write_record(context, (PythonRecord) { .entry.type = type });
        context->follower->is_done = 1;
        return 1;
}

/* Returns whether it is a call of the loop. The C frame at the root of a thread has none before it. */
static __always_inline int enter_c_frame(Follower *follower, __u64 c_frame) {
        const PythonLayout *layout = &follower->layout;

        follower->c_frame = c_frame;
        follower->outer_c_frame = user_word(c_frame + layout->c_frame_previous);
        follower->frame = user_word(c_frame + layout->c_frame_current);
        follower->outer_frame = user_word(follower->outer_c_frame + layout->c_frame_current);
        return follower->outer_c_frame != 0;
}

static __always_inline long leave_c_frame(Follower *follower) {
        follower->n_entries++;
        follower->is_done = !enter_c_frame(follower, follower->outer_c_frame);
        return follower->is_done;
}

/* The loop makes its C frame current a few instructions before it fills it in. */
static __always_inline long give_up(const Context *context) {
        Follower *follower = context->follower;

        if (!follower->layout.has_c_frames || follower->n_entries > 0)
                return finish(context, PYTHON_RECORD_BROKEN);

        follower->size = 0;
        follower->time++;
        return leave_c_frame(follower);
}

/* For bpf_loop(), once a frame. */
static long follow_frame(__u64 index, void *userdata) {
        const Context *context = userdata;
        Follower *follower = context->follower;
        const PythonLayout *layout = &follower->layout;

        if (follower->size > CAPTURE_SIZE_MAX - 2 * PYTHON_TEXT_SIZE_MAX - 5 * sizeof(PythonRecord))
                return 1;
        if (layout->has_c_frames && follower->frame == follower->outer_frame) {
                write_record(context,
                             (PythonRecord) { .entry = { PYTHON_RECORD_ENTRY, follower->c_frame } });
                return leave_c_frame(follower);
        }
        if (bpf_probe_read_user(follower->frame_head, FRAME_HEAD_SIZE, (void *) follower->frame) != 0)
                return give_up(context);

        /* From 3.12 on, the loop starts with a frame of its own, on the C stack. */
        int is_entry = FIELD(__u8, follower->frame_head, layout->frame_owner) == PYTHON_OWNED_BY_C_STACK;
        if (!is_entry && !write_frame(context))
                return give_up(context);

        __u64 frame = follower->frame;
        follower->frame = FIELD(__u64, follower->frame_head, layout->frame_previous);
        if (!is_entry && follower->frame == 0 && layout->minor >= 12)
                return finish(context,
                              PYTHON_RECORD_BROKEN); /* a generator that is being linked in or out */
        if (!is_entry || layout->has_c_frames)
                return 0;

        write_record(context, (PythonRecord) { .entry = { PYTHON_RECORD_ENTRY, frame } });
        follower->is_done = follower->frame == 0;
        return follower->is_done;
}

/* For bpf_loop(), once a thread state. Whether the thread holds the GIL makes no difference. It may have a
 * state in several interpreters, and the newest that is running comes first. */
static long find_thread(__u64 index, void *userdata) {
        Follower *follower = ((const Context *) userdata)->follower;
        const PythonLayout *layout = &follower->layout;
        __u64 thread = follower->thread;

        if (thread == 0) {
                if (follower->interpreter == 0)
                        return 1;
                follower->thread = user_word(follower->interpreter + layout->first_thread);
                follower->interpreter = user_word(follower->interpreter + layout->next_interpreter);
                return 0;
        }

        if (follower->thread_pointer - user_word(thread + layout->thread_id) < THREAD_DESCRIPTOR_MAX) {
                follower->frame = user_word(thread + layout->thread_frame);
                if (layout->has_c_frames ? enter_c_frame(follower, follower->frame) : follower->frame != 0) {
                        follower->is_done = 0;
                        return 1;
                }
        }
        follower->thread = user_word(thread + layout->next_thread);
        return 0;
}

/* Returns the size of the output. */
static __always_inline __u64 python_follow(Context *context, const CaptureInput *input) {
        const PythonParameters *parameters = (const PythonParameters *) input->target.parameters;
        __u64 runtime = parameters->runtime + input->target.bias;
        Follower *follower = context->follower;
        PythonLayout *layout = &follower->layout;

        *layout = parameters->layout;
        if (layout->has_offset_table) {
                layout->first_interpreter = user_word(runtime + layout->first_interpreter);
                layout->next_interpreter = user_word(runtime + layout->next_interpreter);
                layout->first_thread = user_word(runtime + layout->first_thread);
        }

        follower->time = input->time;
        follower->thread_pointer = input->thread_pointer;
        follower->interpreter = user_word(runtime + layout->first_interpreter);
        follower->thread = follower->size = follower->n_entries = 0;
        follower->code_type = 1;
        follower->line_budget = LINE_BYTES_MAX;
        follower->is_done = 1;

        bpf_loop(THREADS_MAX, find_thread, context, 0);
        if (!follower->is_done)
                bpf_loop(FRAMES_MAX, follow_frame, context, 0);
        if (!follower->is_done)
                finish(context, PYTHON_RECORD_TOO_DEEP);
        return follower->size;
}
