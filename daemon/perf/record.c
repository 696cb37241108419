#include <string.h>
#include <sys/sysmacros.h>

#include "daemon/perf/record.h"

#define TRACE_HEADER_SIZE 8
#define TRACER_CALL_SIZE_MAX 12

/* Once a read has gone past the end, all further reads give zeroes. */
typedef struct Cursor {
        const uint8_t *next, *end;
        bool overrun;
} Cursor;

static const void *take(Cursor *cursor, uint64_t count, size_t item_size) {
        const uint8_t *start = cursor->next;

        if (cursor->overrun || count > (size_t) (cursor->end - start) / item_size) {
                cursor->overrun = true;
                return NULL;
        }
        cursor->next += count * item_size;
        return start;
}

#define TAKE(cursor, type)                                                                                  \
        ({                                                                                                  \
                const type *value_ = take((cursor), 1, sizeof(type));                                       \
                value_ ? *value_ : 0;                                                                       \
        })

static const char *take_string(Cursor *cursor) {
        return take(cursor, strnlen((const char *) cursor->next, cursor->end - cursor->next) + 1, 1);
}

static void take_task(Cursor *cursor, Record *record) {
        record->pid = TAKE(cursor, uint32_t);
        record->tid = TAKE(cursor, uint32_t);
}

/* A marker says whose addresses follow it. Those of a hypervisor or a guest mean nothing here. */
static void take_call_chain(Cursor *cursor, SampleRecord *sample) {
        uint64_t length = TAKE(cursor, uint64_t);
        const uint64_t *entries = take(cursor, length, sizeof(uint64_t));
        CallChain *chain = NULL;

        FOREACH_ARRAY (entry, entries, length) {
                if (*entry < (uint64_t) PERF_CONTEXT_MAX) {
                        if (chain)
                                chain->length++;
                        continue;
                }

                chain = *entry == (uint64_t) PERF_CONTEXT_KERNEL ? &sample->kernel :
                        *entry == (uint64_t) PERF_CONTEXT_USER   ? &sample->user :
                                                                   NULL;
                if (chain)
                        *chain = (CallChain){ entry + 1, 0 };
        }
}

/* Only function probes ask for raw data, which has the place in the function that called the tracer. Their
 * chains begin inside the tracer, and are cut back to that call. */
static void take_traced_function(Cursor *cursor, SampleRecord *sample) {
        uint32_t size = TAKE(cursor, uint32_t);
        const uint8_t *raw = take(cursor, size, 1);
        CallChain *chain = &sample->kernel;
        uint64_t place;

        /* The kernel pads it so that the next field is aligned. */
        cursor->overrun |= (size + sizeof(uint32_t)) % sizeof(uint64_t) != 0;
        if (!raw || size < TRACE_HEADER_SIZE + sizeof(place))
                return;

        memcpy(&place, raw + TRACE_HEADER_SIZE, sizeof(place));
        for (size_t i = 0; i < chain->length; i++)
                if (chain->addresses[i] - place <= TRACER_CALL_SIZE_MAX) {
                        *chain = (CallChain){ chain->addresses + i, chain->length - i };
                        return;
                }
}

static void take_registers(Cursor *cursor, SampleRecord *sample) {
        uint64_t abi = TAKE(cursor, uint64_t);
        if (abi == PERF_SAMPLE_REGS_ABI_NONE)
                return;

        const uint64_t *values = take(cursor, __builtin_popcountll(ARCH_PERF_REGISTERS), sizeof(uint64_t));
        if (values)
                arch_registers_decode(abi, values, &sample->registers);
}

static void take_stack(Cursor *cursor, SampleRecord *sample) {
        uint64_t n_words = TAKE(cursor, uint64_t) / sizeof(uint64_t);
        if (n_words == 0)
                return;

        const uint8_t *bytes = take(cursor, n_words, sizeof(uint64_t));
        uint64_t copied = TAKE(cursor, uint64_t);
        const Registers *registers = &sample->registers;

        if (bytes && registers->abi)
                sample->stack = (StackView){ registers->values[registers->abi->sp], bytes,
                                             MIN(copied, n_words * sizeof(uint64_t)) };
}

static void take_sample(Cursor *cursor, uint64_t type, uint16_t misc, Record *record) {
        SampleRecord *sample = &record->sample;

        *sample = (SampleRecord){ .event_id = TAKE(cursor, uint64_t),
                                  .in_kernel =
                                          (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER };
        take_task(cursor, record);
        take(cursor, 1, sizeof(record->time));

        if (type & PERF_SAMPLE_PERIOD)
                take(cursor, 1, sizeof(uint64_t));
        if (type & PERF_SAMPLE_READ) {
                sample->count = TAKE(cursor, uint64_t);
                take(cursor, 1, sizeof(uint64_t)); /* the time enabled */
        }
        if (type & PERF_SAMPLE_CALLCHAIN)
                take_call_chain(cursor, sample);
        if (type & PERF_SAMPLE_RAW)
                take_traced_function(cursor, sample);
        if (type & PERF_SAMPLE_REGS_USER)
                take_registers(cursor, sample);
        if (type & PERF_SAMPLE_STACK_USER)
                take_stack(cursor, sample);
        if (type & PERF_SAMPLE_CGROUP)
                sample->cgroup_id = TAKE(cursor, uint64_t);
}

static void take_mmap(Cursor *cursor, Record *record) {
        MmapRecord *mmap = &record->mmap;

        take_task(cursor, record);
        mmap->start = TAKE(cursor, uint64_t);
        mmap->end = mmap->start + TAKE(cursor, uint64_t);
        mmap->offset = TAKE(cursor, uint64_t);
        uint32_t major = TAKE(cursor, uint32_t), minor = TAKE(cursor, uint32_t);
        mmap->dev = makedev(major, minor);
        mmap->inode = TAKE(cursor, uint64_t);
        take(cursor, 2, sizeof(uint64_t)); /* the inode's generation; protection and flags */
        mmap->path = take_string(cursor);
}

static void take_namespaces(Cursor *cursor, Record *record) {
        take_task(cursor, record);
        cursor->overrun |= TAKE(cursor, uint64_t) < NAMESPACE_KIND_COUNT;

        FOREACH_ARRAY (identity, record->namespaces, NAMESPACE_KIND_COUNT) {
                identity->dev = TAKE(cursor, uint64_t);
                identity->inode = TAKE(cursor, uint64_t);
                identity->started = 0;
        }
}

int record_decode(const struct perf_event_header *header, uint64_t sample_type, Record *ret) {
        Cursor cursor = { (const uint8_t *) (header + 1), (const uint8_t *) header + header->size };

        if (header->size < sizeof(*header) + 3 * sizeof(uint64_t) || header->size % sizeof(uint64_t) != 0)
                return -EBADMSG;

        ret->type = header->type;
        ret->time = *(const nsec_t *) ((const uint8_t *) header + record_time_offset(header));
        ret->pid = ret->tid = ID_UNKNOWN;

        switch (header->type) {
        case PERF_RECORD_SAMPLE:
                take_sample(&cursor, sample_type, header->misc, ret);
                break;
        case PERF_RECORD_MMAP2:
                take_mmap(&cursor, ret);
                break;
        case PERF_RECORD_COMM:
                take_task(&cursor, ret);
                ret->comm.name = take_string(&cursor);
                ret->comm.exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
                break;
        case PERF_RECORD_FORK:
        case PERF_RECORD_EXIT:
                ret->pid = TAKE(&cursor, uint32_t);
                ret->parent.pid = TAKE(&cursor, uint32_t);
                ret->tid = TAKE(&cursor, uint32_t);
                ret->parent.tid = TAKE(&cursor, uint32_t);
                break;
        case PERF_RECORD_NAMESPACES:
                take_namespaces(&cursor, ret);
                break;
        case PERF_RECORD_CGROUP:
                ret->cgroup.id = TAKE(&cursor, uint64_t);
                ret->cgroup.path = take_string(&cursor);
                break;
        case PERF_RECORD_KSYMBOL:
                ret->ksymbol.address = TAKE(&cursor, uint64_t);
                ret->ksymbol.size = TAKE(&cursor, uint32_t);
                take(&cursor, 1, sizeof(uint16_t)); /* its type */
                ret->ksymbol.removed = TAKE(&cursor, uint16_t) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
                ret->ksymbol.name = take_string(&cursor);
                break;
        case PERF_RECORD_LOST:
                take(&cursor, 1, sizeof(uint64_t)); /* the event's id */
                ret->n_lost = TAKE(&cursor, uint64_t);
                break;
        default:
                break;
        }

        return cursor.overrun ? -EBADMSG : 0;
}
