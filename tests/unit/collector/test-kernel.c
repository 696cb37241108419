#include <string.h>

#include "daemon/perf/record.h"
#include "daemon/symbols/bpf-programs.h"
#include "daemon/symbols/kallsyms.h"
#include "tests/unit/test.h"

static int read_text(const char *text, Kallsyms **ret) {
        g_autoptr(FILE) file = fmemopen((void *) text, strlen(text), "r");

        return kallsyms_read(file, ret);
}

static const char *name_at(const Kallsyms *kallsyms, uint64_t address) {
        const KernelSymbol *symbol = kernel_symbols_search(kallsyms->symbols, address);

        return symbol ? kallsyms->texts->str + symbol->name : "";
}

static void test_a_name_is_never_a_neighbours(void **state) {
        g_autoptr(Kallsyms) kallsyms = NULL;

        assert_int_equal(
                read_text("ffff1000 T first\nffff1000 T _stext\nffff1ff0 t __pfx_second\nffff2000 t second\n"
                          "ffff3000 T _etext\nffff4000 D data\nffff5000 t freed_init\n"
                          "ffffa100 t last\t[module]\nffffa000 t early\t[module]\n"
                          "ffffc000 t bpf_prog_0_x\t[bpf]\n",
                          &kallsyms),
                0);

        assert_string_equal(name_at(kallsyms, 0xffff1000), "first");
        assert_string_equal(name_at(kallsyms, 0xffff2fff), "second");
        assert_string_equal(name_at(kallsyms, 0xffffa0ff), "early");
        assert_string_equal(name_at(kallsyms, 0xffffa100), "last");

        static const uint64_t nameless[] = { 0xffff0fff, 0xffff3000, 0xffff4000,
                                             0xffff5000, 0xffffb000, 0xffffc000 };
        FOREACH_ARRAY (address, nameless, G_N_ELEMENTS(nameless))
                assert_string_equal(name_at(kallsyms, *address), "");
}

static void test_hidden_addresses_are_refused(void **state) {
        g_autoptr(Kallsyms) kallsyms = NULL;

        assert_int_equal(read_text("0000000000000000 T _stext\n0000000000000000 T first\n", &kallsyms),
                         -EPERM);
}

static void test_a_bpf_program_names_only_the_samples_of_its_time(void **state) {
        BpfPrograms *programs = bpf_programs_new();

        bpf_programs_add(programs, 0x1000, 0x100, "bpf_prog_first", 10);
        bpf_programs_remove(programs, 0x1000, 20);
        assert_string_equal(bpf_programs_find(programs, 0x1080, 15)->name, "bpf_prog_first");
        assert_null(bpf_programs_find(programs, 0x1080, 25));

        bpf_programs_add(programs, 0x1000, 0x100, "bpf_prog_second", 30);
        assert_null(bpf_programs_find(programs, 0x1080, 15));
        assert_string_equal(bpf_programs_find(programs, 0x1080, 35)->name, "bpf_prog_second");
        bpf_programs_free(programs);
}

static void test_call_chains_are_split_at_their_markers(void **state) {
        const uint64_t words[] = { PERF_RECORD_SAMPLE | (uint64_t) 14 * 8 << 48,
                                   0,
                                   0,
                                   0,
                                   9,
                                   PERF_CONTEXT_HV,
                                   1,
                                   PERF_CONTEXT_KERNEL,
                                   2,
                                   3,
                                   PERF_CONTEXT_USER,
                                   4,
                                   PERF_CONTEXT_GUEST,
                                   5 };
        Record record;

        assert_int_equal(
                record_decode((const void *) words, RECORD_SAMPLE_BASE | PERF_SAMPLE_CALLCHAIN, &record), 0);
        assert_int_equal(record.sample.kernel.length, 2);
        assert_int_equal(record.sample.kernel.addresses[0], 2);
        assert_int_equal(record.sample.user.length, 1);
        assert_int_equal(record.sample.user.addresses[0], 4);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_name_is_never_a_neighbours),
                cmocka_unit_test(test_hidden_addresses_are_refused),
                cmocka_unit_test(test_a_bpf_program_names_only_the_samples_of_its_time),
                cmocka_unit_test(test_call_chains_are_split_at_their_markers),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
