#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/worker/runtimes/jit-ranges.h"
#include "daemon/worker/source.h"
#include "tests/unit/test.h"

typedef struct File {
        int fd;
        Source *source;
        time_t n_changes;
} File;

static File file_open(SourceKind kind) {
        File file = { .fd = memfd_create("jit", MFD_CLOEXEC) };

        assert_int_equal(source_type_of(kind)->open(NULL, file.fd, -EBADF, &file.source, &(OpenReply){}), 0);
        return file;
}

static void file_close(File *file) {
        file->source->type->free(file->source);
        close(file->fd);
}

#define _cleanup_file_ _cleanup_(file_close)

/* The kernel's own timestamps are too coarse to tell these changes apart. */
static void add_bytes(File *file, const void *bytes, size_t size) {
        assert_int_equal(write(file->fd, bytes, size), size);
        file->n_changes++;
        futimens(file->fd, (struct timespec[2]){ { file->n_changes }, { file->n_changes } });
}

static void add(File *file, const char *text) {
        add_bytes(file, text, strlen(text));
}

static void rewrite(File *file, const char *text) {
        assert_int_equal(ftruncate(file->fd, 0), 0);
        lseek(file->fd, 0, SEEK_SET);
        add(file, text);
}

/* In a batch of its own. Empty where there is no name. */
static const char *name_at(const File *file, uint64_t address) {
        static char name[WORKER_TEXT_MAX + 1];
        Answer answer = { .span.end = UINT64_MAX };

        file->source->type->look_up(file->source, address, &answer);
        file->source->type->rest(file->source);
        assert_in_range(address, answer.span.start, answer.span.end - 1);
        g_strlcpy(name, answer.frames[0].name ?: "", sizeof(name));
        g_free(answer.frames[0].name);
        return name;
}

static void test_lines(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP);

        add(&file, "1000 10 plain name\n"
                   "0x0000000000002000 0x0000000000000010 int Java.method()\n"
                   "\n"
                   "garbage\n"
                   "3000 0 empty\n"
                   "10000000000004000 10 too many digits\n"
                   "ffffffffffffff00 1000 wraps\n"
                   "5000\t10\ttabs\n");
        assert_string_equal(name_at(&file, 0xfff), "");
        assert_string_equal(name_at(&file, 0x100f), "plain name");
        assert_string_equal(name_at(&file, 0x1010), "");
        assert_string_equal(name_at(&file, 0x2000), "int Java.method()");
        assert_string_equal(name_at(&file, 0x3000), "");
        assert_string_equal(name_at(&file, 0x4000), "");
        assert_string_equal(name_at(&file, 0x10), "");
        assert_string_equal(name_at(&file, 0x5000), "tabs");
}

static void test_half_written_line(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP);

        add(&file, "1000 10 first\n2000 10 sec");
        assert_string_equal(name_at(&file, 0x2000), "");
        add(&file, "ond\n");
        assert_string_equal(name_at(&file, 0x2000), "second");
        assert_string_equal(name_at(&file, 0x1000), "first");
}

static void test_long_line(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP);
        g_autoptr(GString) line = g_string_new("1000 10 ");

        /* Wherever it is cut, the rest would pass for a line. */
        while (line->len < MIB)
                g_string_append(line, "2 ");
        add(&file, line->str);
        add(&file, "\n3000 10 next\n");
        assert_int_equal(strlen(name_at(&file, 0x1000)), WORKER_TEXT_MAX);
        assert_string_equal(name_at(&file, 2), "");
        assert_string_equal(name_at(&file, 0x3000), "next");
}

static void test_rewriting(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP);
        g_autofree char *margin = g_strnfill(1000, '\n');
        const char *const texts[] = { "1000 10 one\n", "2000 10 two\n" };

        add(&file, "1000 10 a long first name\n");
        assert_string_equal(name_at(&file, 0x1000), "a long first name");
        rewrite(&file, "2000 10 short\n");
        assert_string_equal(name_at(&file, 0x1000), "");
        assert_string_equal(name_at(&file, 0x2000), "short");
        rewrite(&file, "3000 10 longer than before\n");
        assert_string_equal(name_at(&file, 0x2000), "");
        assert_string_equal(name_at(&file, 0x3000), "longer than before");

        /* Only the middle changes. */
        FOREACH_ARRAY (text, texts, G_N_ELEMENTS(texts)) {
                g_autofree char *whole = g_strconcat(margin, *text, margin, NULL);

                rewrite(&file, whole);
                assert_string_equal(name_at(&file, 0x1000), text == texts ? "one" : "");
        }
        assert_string_equal(name_at(&file, 0x2000), "two");
}

static void test_opening_again(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP), other = file_open(SOURCE_PERF_MAP);
        const SourceType *type = file.source->type;
        Source *again;

        assert_int_equal(type->open(file.source, file.fd, -EBADF, &again, &(OpenReply){}), 0);
        assert_ptr_equal(again, file.source);
        assert_int_equal(type->open(file.source, other.fd, -EBADF, &again, &(OpenReply){}), 0);
        assert_ptr_not_equal(again, file.source);
        type->free(again);
}

static void test_huge_map(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_PERF_MAP);
        unsigned n_batches = 0;

        add(&file, "1000 10 old\n");
        assert_string_equal(name_at(&file, 0x1000), "old");
        lseek(file.fd, 64 * GIB, SEEK_SET);
        add(&file, "\n1000 10 new\n");
        while (name_at(&file, 0x1000)[0] == '\0')
                assert_in_range(++n_batches, 1, 100);
        assert_string_equal(name_at(&file, 0x1000), "new");
}

static void
add_record(File *file, uint32_t type, const uint64_t words[static 5], const char *name, size_t code_size) {
        uint32_t header[4] = { type, sizeof(header) + 5 * sizeof(uint64_t) + strlen(name) + 1 + code_size };
        g_autofree void *code = g_malloc0(code_size + 1);

        add_bytes(file, header, sizeof(header));
        add_bytes(file, words, 5 * sizeof(uint64_t));
        add(file, name);
        assert_string_equal(name_at(file, words[type == 0 ? 2 : 3]), "");
        add_bytes(file, code, code_size + 1);
}

static void test_jitdump(void **state) {
        _cleanup_file_ File file = file_open(SOURCE_JITDUMP);
        const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };

        assert_string_equal(name_at(&file, 0x1000), "");
        add_bytes(&file, header, sizeof(header));
        add_record(&file, 0, (uint64_t[]){ 0, 0, 0x100000, 100000, 1 }, "large", 100000);
        add_record(&file, 77, (uint64_t[]){ 0, 0, 0x3000, 0x10, 0 }, "of an unknown type", 3);
        add_record(&file, 0, (uint64_t[]){ 0, 0, 0x1000, 0x10, 2 }, "small", 0x10);
        assert_string_equal(name_at(&file, 0x100000 + 99999), "large");
        assert_string_equal(name_at(&file, 0x1000), "small");
        assert_string_equal(name_at(&file, 0x3000), "");

        add_record(&file, 1, (uint64_t[]){ 0, 0, 0x1000, 0x2000, 0x10 }, "", 7);
        assert_string_equal(name_at(&file, 0x1000), "");
        assert_string_equal(name_at(&file, 0x200f), "small");
}

static void test_ranges_against_an_array(void **state) {
        enum {
                SPACE = 20000
        };
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        g_autofree uint64_t *entries = g_new0(uint64_t, SPACE);
        JitRanges ranges = {};

        for (uint64_t entry = 1; entry <= 100000; entry++) {
                int size = g_rand_int_range(random, 1, entry % 300 == 0 ? 3000 : 8);
                int start = g_rand_int_range(random, 0, SPACE - size);
                bool erases = entry % 7 == 0;

                if (erases)
                        jit_ranges_erase(&ranges, start, start + size);
                else
                        jit_ranges_put(&ranges, (JitRange){ start, entry, size });
                FOREACH_ARRAY (slot, entries + start, size)
                        *slot = erases ? 0 : entry;

                for (size_t address = 0; entry % 2000 == 0 && address < SPACE; address++) {
                        const JitRange *range = jit_ranges_find(&ranges, address);

                        assert_int_equal(range ? range->entry : 0, entries[address]);
                }
        }
        jit_ranges_clear(&ranges);
}

static void test_oldest_ranges_are_forgotten(void **state) {
        const uint64_t n = 2 * JIT_RANGES_MAX;
        JitRanges ranges = {};

        for (uint64_t entry = 0; entry < n; entry++) {
                jit_ranges_put(&ranges, (JitRange){ (n - entry) * 16, entry, 16 });
                assert_in_range(ranges.n, 1, JIT_RANGES_MAX);
        }
        assert_null(jit_ranges_find(&ranges, n * 16));
        for (uint64_t age = 1; age <= JIT_RANGES_MAX / 2; age++)
                assert_int_equal(jit_ranges_find(&ranges, age * 16)->entry, n - age);
        jit_ranges_clear(&ranges);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_lines),
                cmocka_unit_test(test_half_written_line),
                cmocka_unit_test(test_long_line),
                cmocka_unit_test(test_rewriting),
                cmocka_unit_test(test_opening_again),
                cmocka_unit_test(test_huge_map),
                cmocka_unit_test(test_jitdump),
                cmocka_unit_test(test_ranges_against_an_array),
                cmocka_unit_test(test_oldest_ranges_are_forgotten),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
