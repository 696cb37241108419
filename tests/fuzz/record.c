/* A choice of sample fields, then a record from a perf ring. */

#include "daemon/perf/record.h"
#include "tests/fuzz/fuzz.h"

static void touch_sample(const SampleRecord *sample) {
        touch(sample->kernel.addresses, sample->kernel.length * sizeof(uint64_t));
        touch(sample->user.addresses, sample->user.length * sizeof(uint64_t));
        touch(sample->stack.bytes, sample->stack.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Input input = { data, size };
        uint64_t sample_type = TAKE(&input, uint32_t) | RECORD_SAMPLE_BASE;
        size_t record_size = CLAMP(input.size & ~7u, sizeof(struct perf_event_header), UINT16_MAX);
        g_autofree struct perf_event_header *header = g_malloc(record_size);
        Record record;

        input_take(&input, header, record_size);
        header->size = record_size;
        if (record_decode(header, sample_type, &record) < 0)
                return 0;

        if (record.type == PERF_RECORD_SAMPLE)
                touch_sample(&record.sample);
        touch_text(record.type == PERF_RECORD_MMAP2   ? record.mmap.path :
                   record.type == PERF_RECORD_COMM    ? record.comm.name :
                   record.type == PERF_RECORD_CGROUP  ? record.cgroup.path :
                   record.type == PERF_RECORD_KSYMBOL ? record.ksymbol.name :
                                                        NULL);
        return 0;
}
