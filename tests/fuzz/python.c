/* The input is the memory of a Python process, which the capture program follows outside the kernel. Its
 * first byte chooses the release. Then the input is read as a capture, and as a worker's list of exports. */

#include "daemon/runtimes/python/layouts.h"
#include "daemon/runtimes/python/records.h"
#include "daemon/symbols/exports.h"
#include "tests/fuzz/fuzz.h"

#define __noinline __attribute__((noinline))

static Input memory;

/* Nothing is mapped at 0. */
static long bpf_probe_read_user(void *to, __u32 size, const void *from) {
        uintptr_t address = (uintptr_t) from;

        if (address == 0 || address > memory.size || size > memory.size - address) {
                memset(to, 0, size);
                return -EFAULT;
        }
        memcpy(to, memory.data + address, size);
        return 0;
}

static void bpf_loop(__u32 n, long (*step)(__u64 index, void *context), void *context, __u64 flags) {
        for (__u32 i = 0; i < n && step(i, context) == 0; i++)
                continue;
}

#include "daemon/runtimes/python/follow.bpf.h"

static void check_text(const Capture *capture, size_t place) {
        g_autofree char *text = python_text(capture, place);

        g_assert(!text || (text[0] && g_utf8_validate(text, -1, NULL)));
}

static void read_capture(const void *bytes, size_t size) {
        g_autofree uint8_t *copy = g_memdup2(bytes, size);
        Capture capture = { copy, size };
        size_t place = 0;

        for (const PythonRecord *record; (record = python_record_next(&capture, &place));)
                if (record->type == PYTHON_RECORD_FRAME && place < 4 * KIB) {
                        python_frame_key(&capture, record);
                        check_text(&capture, record->frame.name);
                        check_text(&capture, record->frame.file);
                }
}

static void read_exports(const void *bytes, size_t size) {
        g_autoptr(GBytes) reply = g_bytes_new(bytes, size);
        Exports *exports = exports_new(reply);
        uint64_t bias;

        if (!exports)
                return;
        FOREACH_ARRAY (item, exports->items, exports->n)
                g_assert(exports_find(exports, item->name));
        exports_bias(exports, &(Mapping){ 0x1000, 0x9000, 0x1000 }, &bias);
        exports_unref(exports);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        static Follower follower;
        static LineCache lines;
        static uint8_t output[CAPTURE_SIZE_MAX];
        static CaptureInput input = { .thread_pointer = 0x7000 };

        if (size == 0)
                return 0;

        PythonParameters parameters = { 0, *python_layout_of(0x030b00f0 + (data[0] % 3 << 16)) };
        memcpy(input.target.parameters, &parameters, sizeof(parameters));
        input.time += 2;
        memory = (Input){ data, size };
        memset(&lines, 0, sizeof(lines));

        read_capture(output, python_follow(&(Context){ &follower, &lines, output }, &input));
        read_capture(data, size);
        read_exports(data, size);
        return 0;
}
