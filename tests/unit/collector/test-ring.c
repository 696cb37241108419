/* The ring reader against a stand-in for the kernel's writer. */

#include <string.h>

#include "daemon/perf/ring.h"
#include "tests/unit/test.h"

#define RING_SIZE 4096

typedef struct Writer {
        struct perf_event_mmap_page control;
        uint8_t *data; /* on the heap, where AddressSanitizer sees a read past its end */
        uint64_t n_written, n_read;
} Writer;

static uint64_t word_of(uint64_t serial, size_t index) {
        return serial * 1000003 + index;
}

/* As the kernel does, it refuses a record that would reach the tail. */
static bool write_record(Writer *writer, uint16_t size) {
        uint64_t head = writer->control.data_head;
        struct perf_event_header header = { .type = (uint32_t) writer->n_written, .size = size };

        if (head + size - writer->control.data_tail >= RING_SIZE)
                return false;

        memcpy(writer->data + head % RING_SIZE, &header, sizeof(header));
        for (size_t i = 1; i < size / sizeof(uint64_t); i++)
                ((uint64_t *) writer->data)[(head / sizeof(uint64_t) + i) % (RING_SIZE / sizeof(uint64_t))] =
                        word_of(writer->n_written, i);
        writer->control.data_head += size;
        writer->n_written++;
        return true;
}

static void read_records(Writer *writer, Ring *ring, size_t at_most) {
        static RecordBuffer scratch;
        uint64_t tail = writer->control.data_tail;

        ring_begin(ring);
        for (const struct perf_event_header *next; at_most > 0 && (next = ring_peek(ring)); at_most--) {
                size_t n_words = next->size / sizeof(uint64_t);

                if (n_words > 1)
                        assert_int_equal(ring_peek_word(ring, next->size - sizeof(uint64_t)),
                                         word_of(writer->n_read, n_words - 1));

                const struct perf_event_header *record = ring_read(ring, &scratch);
                assert_int_equal(record->type, writer->n_read);
                for (size_t i = 1; i < n_words; i++)
                        assert_int_equal(((const uint64_t *) record)[i], word_of(writer->n_read, i));
                writer->n_read++;
        }
        assert_int_equal(writer->control.data_tail, tail);
        ring_end(ring);
}

static Ring ring_at_position(Writer *writer, uint64_t position) {
        writer->control.data_head = writer->control.data_tail = position;
        writer->n_written = writer->n_read = 0;
        return (Ring){
                .control = &writer->control, .data = writer->data, .size = RING_SIZE, .position = position
        };
}

static void test_every_size_at_every_position(void **state) {
        g_autofree uint8_t *data = g_malloc(RING_SIZE);
        Writer writer = { .data = data };

        for (uint64_t position = 0; position < RING_SIZE; position += 8)
                for (uint16_t size = 8; size < RING_SIZE; size += 8) {
                        Ring ring = ring_at_position(&writer, position);

                        assert_true(write_record(&writer, size));
                        read_records(&writer, &ring, SIZE_MAX);
                        assert_int_equal(writer.n_read, 1);
                        assert_int_equal(writer.control.data_tail, position + size);
                }
}

static void test_random_traffic(void **state) {
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        g_autofree uint8_t *data = g_malloc(RING_SIZE);
        Writer writer = { .data = data };
        Ring ring = ring_at_position(&writer,
                                     UINT64_MAX - 100 * (uint64_t) RING_SIZE + 1); /* The counts wrap too. */

        for (int round = 0; round < 20000; round++) {
                for (int n = g_rand_int_range(random, 0, 8); n > 0; n--)
                        write_record(&writer, 8 * g_rand_int_range(random, 1, 200));
                read_records(&writer, &ring, g_rand_int_range(random, 0, 8));
        }
        read_records(&writer, &ring, SIZE_MAX);
        assert_true(writer.n_written > 20000);
        assert_int_equal(writer.n_read, writer.n_written);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_size_at_every_position),
                cmocka_unit_test(test_random_traffic),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
