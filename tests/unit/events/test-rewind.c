/* The backward reader against a stand-in for the kernel's writer. */

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/events/recorder/rewind.h"
#include "tests/unit/test.h"

#define SAMPLE_TYPE (RECORD_SAMPLE_BASE | PERF_SAMPLE_CALLCHAIN)
#define HEAD_WORDS 6 /* the header, id, task, time, the chain's length and its marker */
#define CHAIN_MAX 60
#define RECORD_MAX ((HEAD_WORDS + CHAIN_MAX) * sizeof(uint64_t))
#define CPUS_MAX 5

typedef struct Writer {
        struct perf_event_mmap_page control;
        Ring ring;
        uint64_t *words; /* on the heap, where AddressSanitizer sees a read past its end */
        uint64_t n_written;
        atomic_bool stop;
} Writer;

static void writer_init(Writer *writer, size_t size) {
        *writer = (Writer){ .words = g_malloc0(size) };
        writer->ring = (Ring){ &writer->control, (const uint8_t *) writer->words, size };
}

static size_t chain_length(nsec_t time) {
        return (uint64_t) time * 2654435761u % (CHAIN_MAX + 1);
}

/* All of a record follows from its time and its serial number, so that a torn one shows. */
static void write_record(Writer *writer, nsec_t time, uint32_t type, bool publish) {
        size_t length = chain_length(time), n_words = HEAD_WORDS + length;
        uint64_t words[HEAD_WORDS + CHAIN_MAX] = { type | (uint64_t) (n_words * sizeof(uint64_t)) << 48,
                                                   writer->n_written,
                                                   0,
                                                   time,
                                                   length + 1,
                                                   PERF_CONTEXT_USER };
        uint64_t head = writer->control.data_head - n_words * sizeof(uint64_t);

        for (size_t i = 0; i < length; i++)
                words[HEAD_WORDS + i] = time + i;

        __atomic_thread_fence(__ATOMIC_RELEASE);
        for (size_t i = 0; i < n_words; i++)
                writer->words[(head + i * sizeof(uint64_t)) % writer->ring.size / sizeof(uint64_t)] =
                        words[i];
        if (publish) {
                __atomic_store_n(&writer->control.data_head, head, __ATOMIC_RELEASE);
                writer->n_written += type == PERF_RECORD_SAMPLE;
        }
}

static StreamCopy *copy_of(const Writer *writer, unsigned cpu) {
        StreamCopy *copy = g_malloc(sizeof(StreamCopy) + writer->ring.size);

        *copy = (StreamCopy){ cpu, SAMPLE_TYPE };
        copy->overwritten =
                ring_copy_backward(&writer->ring, RECORD_MAX, (uint8_t *) copy->words, &copy->ring) > 0;
        return copy;
}

static void assert_whole(const Record *record) {
        const CallChain *chain = &record->sample.user;

        assert_int_equal(chain->length, chain_length(record->time));
        for (size_t i = 0; i < chain->length; i++)
                assert_int_equal(chain->addresses[i], record->time + i);
}

/* cpu_at gives the CPU of the sample at each time, or CPUS_MAX where there was none. */
static void
check_reading(const Writer *writers, unsigned n_cpus, const GByteArray *cpu_at, nsec_t from, nsec_t until) {
        g_autoptr(Rewind) rewind = rewind_new(from, until);
        g_autofree bool *seen = g_new0(bool, cpu_at->len);
        size_t bytes[CPUS_MAX] = {};
        uint64_t serials[CPUS_MAX] = {};
        nsec_t previous = until;
        Record record;

        for (unsigned cpu = 0; cpu < n_cpus; cpu++)
                rewind_add(rewind, "event", copy_of(&writers[cpu], cpu));

        while (rewind_next(rewind, &record)) {
                assert_whole(&record);
                assert_in_range(record.time, from, previous - 1);
                assert_int_equal(record.cpu, cpu_at->data[record.time]);
                if (bytes[record.cpu] > 0)
                        assert_int_equal(record.sample.event_id, serials[record.cpu] - 1);

                serials[record.cpu] = record.sample.event_id;
                bytes[record.cpu] += (HEAD_WORDS + record.sample.user.length) * sizeof(uint64_t);
                seen[previous = record.time] = true;
        }

        for (nsec_t time = rewind_complete_since(rewind); time < until; time++)
                assert_int_equal(seen[time], cpu_at->data[time] < CPUS_MAX);

        /* Nothing is given up that the ring still has. Other records take some of its room. */
        for (unsigned cpu = 0; from == 0 && until == cpu_at->len && cpu < n_cpus; cpu++)
                assert_true(serials[cpu] == 0 || bytes[cpu] > writers[cpu].ring.size / 2);
}

static void test_random_histories(void **state) {
        for (unsigned seed = 1; seed <= 100; seed++) {
                g_autoptr(GRand) random = g_rand_new_with_seed(seed);
                g_autoptr(GByteArray) cpu_at = g_byte_array_new();
                unsigned n_cpus = g_rand_int_range(random, 1, CPUS_MAX + 1);
                Writer writers[CPUS_MAX];

                FOREACH_ARRAY (writer, writers, n_cpus)
                        writer_init(writer, 8 * KIB << g_rand_int_range(random, 0, 4));
                check_reading(writers, n_cpus, cpu_at, 0, 0);

                for (int round = 0; round < 20; round++) {
                        for (int n = 1 << g_rand_int_range(random, 0, 10); n > 0; n--) {
                                uint8_t cpu = g_rand_int_range(random, 0, (int) n_cpus);
                                bool is_sample = cpu_at->len % 50 != 49;

                                write_record(&writers[cpu], cpu_at->len,
                                             is_sample ? PERF_RECORD_SAMPLE : PERF_RECORD_LOST, true);
                                g_byte_array_append(cpu_at, is_sample ? &cpu : &(uint8_t){ CPUS_MAX }, 1);
                        }
                        /* One writer is in the middle of a record. */
                        write_record(writers, cpu_at->len, PERF_RECORD_SAMPLE, false);

                        nsec_t from = g_rand_int_range(random, 0, (int) cpu_at->len);
                        check_reading(writers, n_cpus, cpu_at, 0, cpu_at->len);
                        check_reading(writers, n_cpus, cpu_at, from,
                                      g_rand_int_range(random, (int) from, (int) cpu_at->len) + 1);
                }
                FOREACH_ARRAY (writer, writers, n_cpus)
                        g_free(writer->words);
        }
}

static void *write_until_stopped(void *userdata) {
        Writer *writer = userdata;

        while (!writer->stop)
                write_record(writer, (nsec_t) writer->n_written, PERF_RECORD_SAMPLE, true);
        return NULL;
}

static void test_writer_that_never_waits(void **state) {
        nsec_t newest = -1;
        pthread_t thread;
        Writer writer;
        Record record;

#ifdef __SANITIZE_THREAD__
        skip(); /* The race with the kernel is what is tested. */
#endif
        writer_init(&writer, 128 * KIB);
        assert_int_equal(pthread_create(&thread, NULL, write_until_stopped, &writer), 0);

        for (unsigned n_readings = 0; n_readings < 2000 || newest < 1000000;) {
                g_autoptr(Rewind) rewind = rewind_new(0, INT64_MAX);

                rewind_add(rewind, "event", copy_of(&writer, 0));
                if (!rewind_next(rewind, &record))
                        continue;

                assert_true(record.time >= newest);
                nsec_t expected = newest = record.time;
                do {
                        assert_whole(&record);
                        assert_int_equal(record.time, expected--);
                } while (rewind_next(rewind, &record));
                n_readings++;
        }

        writer.stop = true;
        pthread_join(thread, NULL);
        g_free(writer.words);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_random_histories),
                cmocka_unit_test(test_writer_that_never_waits),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
