/* The rules for Debian's libraries, against libdw's reading of them and against those that are inferred from
 * the instructions alone. */

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/cfi.h"
#include "daemon/worker/elf/inference.h"
#include "daemon/worker/elf/symtab.h"
#include "tests/unit/test.h"

typedef struct Library {
        Elf *elf;
        Text text;
        Cfi *cfi;
} Library;

static void library_close(Library *library) {
        cfi_free(library->cfi);
        elf_end(library->elf);
}

static Library library_open(const char *name) {
        struct link_map *map;
        GElf_Shdr section;
        GElf_Ehdr header;
        Elf *elf;

        void *handle = name[0] == '/' ? NULL : dlopen(name, RTLD_LAZY);
        _cleanup_close_ int fd =
                open(handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : name,
                     O_RDONLY | O_CLOEXEC);
        assert_int_equal(elf_map(fd, &elf), 0);

        gelf_getehdr(elf, &header);
        const Abi *abi = arch_abi_of_elf(header.e_machine, gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT));
        const Elf_Data *code = elf_rawdata(elf_section_by_name(elf, ".text", &section), NULL);
        return (Library){ elf,
                          { abi, code->d_buf, section.sh_addr, code->d_size },
                          cfi_new_eh_frame(elf, abi) };
}

static bool written_rule(const Library *library, uint64_t address, Answer *ret) {
        ret->span = (WireSpan){ .end = UINT64_MAX };
        return cfi_look_up(library->cfi, address, ret, &(uint64_t){ 0 });
}

static const RuleStep *step_for(const Answer *answer, unsigned number) {
        const UnwindRule *rule = &answer->span.rule;

        FOREACH_ARRAY (step, answer->steps + rule->n_cfa_steps, rule->n_steps - rule->n_cfa_steps)
                if (step->target == number)
                        return step;
        return NULL;
}

static void assert_same_as_libdw(Dwarf_CFI *frames, const Abi *abi, uint64_t address, const Answer *answer) {
        g_autofree Dwarf_Frame *frame = NULL;
        Dwarf_Op storage[3], *ops;
        Dwarf_Addr end;
        size_t n_ops;
        bool is_signal;

        assert_int_equal(dwarf_cfi_addrframe(frames, address, &frame), 0);
        dwarf_frame_info(frame, NULL, &end, &is_signal);
        assert_true(answer->span.end == end);
        assert_int_equal(answer->span.rule.kind == RULE_SIGNAL, is_signal);
        if (answer->span.rule.kind == RULE_OUTERMOST || dwarf_frame_cfa(frame, &ops, &n_ops) < 0)
                return;

        assert_int_not_equal(answer->span.rule.kind, RULE_OPAQUE);
        if (n_ops == 1 && ops->atom == DW_OP_bregx) {
                assert_int_equal(answer->span.rule.n_cfa_steps, 1);
                assert_int_equal(answer->steps[0].base, ops->number);
                assert_int_equal(answer->steps[0].number, ops->number2);
        }

        for (unsigned number = 0; number < abi->pc; number++) {
                const RuleStep *step = step_for(answer, number);

                assert_int_equal(dwarf_frame_register(frame, number, storage, &ops, &n_ops), 0);
                if (n_ops == 2 && ops[1].atom == DW_OP_plus_uconst) {
                        assert_non_null(step);
                        assert_int_equal(step->number, ops[1].number);
                } else if (number != abi->sp)
                        assert_int_equal(step != NULL, n_ops > 0);
        }
}

static void test_rows_are_libdws(void **state) {
        _cleanup_(library_close) Library library = library_open(*state);
        Dwarf_CFI *frames = dwarf_getcfi_elf(library.elf);
        size_t n_rows = 0;
        Answer answer, last;

        for (uint64_t address = library.text.address; text_bytes(&library.text, address, 1);
             address = answer.span.end) {
                g_autofree Dwarf_Frame *frame = NULL;

                if (!written_rule(&library, address, &answer)) {
                        assert_int_not_equal(dwarf_cfi_addrframe(frames, address, &frame), 0);
                        continue;
                }
                assert_same_as_libdw(frames, library.text.abi, address, &answer);

                /* The whole row is given from its last byte too. */
                assert_true(written_rule(&library, answer.span.end - 1, &last));
                assert_int_equal(last.span.start, address);
                n_rows++;
        }
        assert_true(n_rows > 500);
        dwarf_cfi_end(frames);
}

/* Whether the two can be compared, and differ. Compilers note a saved register late, and a restored one
 * never. */
static bool rules_conflict(const Abi *abi, const Answer *written, const Answer *inferred) {
        if (inferred->span.rule.kind == RULE_OUTERMOST)
                return true;
        if (inferred->steps[0].base == written->steps[0].base && inferred->span.rule.n_cfa_steps == 1 &&
            inferred->steps[0].number != written->steps[0].number)
                return true;

        const RuleStep *a = step_for(written, abi->fp), *b = step_for(inferred, abi->fp);
        return a && b && a->base == b->base && a->number != b->number;
}

/* As if the library had only its exported symbols, like musl. */
static void test_inference_finds_the_written_rules(void **state) {
        _cleanup_(library_close) Library library = library_open(*state);
        const Text *text = &library.text;
        Inference *inference = inference_new(0);
        Symtab *symtab = symtab_new();
        size_t n = 0, n_missing = 0, n_wrong = 0;
        Instruction instruction;
        Answer written, inferred;

        symtab_add(symtab, library.elf, SHT_DYNSYM);
        for (uint64_t address = text->address; text_bytes(text, address, 1);) {
                if (!written_rule(&library, address, &written) || written.span.rule.kind != RULE_CALL ||
                    written.span.rule.n_cfa_steps != 1 || !arch_decode(text, address, &instruction)) {
                        address = written.span.end;
                        continue;
                }

                Stretch stretch = { text->address, text->address + text->size };
                symtab_narrow_stretch(symtab, address, &stretch);
                inferred.span = (WireSpan){ .end = UINT64_MAX };
                inference_look_up(inference, text, stretch, address, &inferred);
                inference_rest(inference);
                assert_true(rule_is_valid(&inferred.span.rule, inferred.steps));
                assert_in_range(address, inferred.span.start, inferred.span.end - 1);

                if (instruction.flow != FLOW_PADDING) {
                        bool missing = inferred.span.rule.kind == RULE_OPAQUE;
                        bool wrong = !missing && rules_conflict(text->abi, &written, &inferred);

                        if ((wrong || missing) && g_getenv("PERFD_TEST_VERBOSE"))
                                print_message("%s %" PRIx64 "\n", wrong ? "wrong" : "missing", address);
                        n++;
                        n_missing += missing;
                        n_wrong += wrong;
                }
                address += instruction.size;
        }

        print_message("%s: %zu instructions, %zu without a rule, %zu with another\n", (const char *) *state,
                      n, n_missing, n_wrong);
        assert_true(n > 10000);
        assert_true(n_missing < n / 30);
        assert_true(n_wrong < n / 1000);
        symtab_free(symtab);
        inference_free(inference);
}

/* A span is cached for all its places, whichever of them was asked about first. */
static void test_spans_do_not_overlap(void **state) {
        _cleanup_(library_close) Library library = library_open(*state);
        _cleanup_close_ int fd = memfd_create("library", MFD_CLOEXEC);
        Source *source;
        Answer answer;
        size_t size;

        const char *file = elf_rawfile(library.elf, &size);
        assert_int_equal(write(fd, file, size), size);
        assert_int_equal(elf_source_type.open(NULL, fd, -EBADF, &source, &(OpenReply){}), 0);

        size_t n_stubs = 0;
        for (uint64_t place = 0; place < size; place = answer.span.end) {
                answer.span = (WireSpan){ .end = UINT64_MAX, .function = place };
                source->type->look_up(source, place, &answer);
                assert_int_equal(answer.span.start, place);
                FOREACH_ARRAY (frame, answer.frames, answer.span.n_frames) {
                        n_stubs += frame->name && g_str_has_suffix(frame->name, "@plt");
                        g_free(frame->name);
                }
        }
        assert_true(n_stubs > 0);
        source->type->free(source);
}

static void test_random_bytes_give_safe_rules(void **state) {
        _cleanup_(library_close) Library library = library_open("libz.so.1");
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        size_t size;

        const char *file = elf_rawfile(library.elf, &size);
        for (unsigned round = 0; round < 20; round++) {
                g_autofree char *bytes = g_memdup2(file, size);
                Source *source;
                Answer answer;

                for (unsigned i = 0; i < 2000; i++)
                        bytes[g_rand_int_range(random, 1024, (int32_t) size - 2048)] =
                                (char) g_rand_int(random);

                _cleanup_close_ int fd = memfd_create("damaged", MFD_CLOEXEC);
                assert_int_equal(write(fd, bytes, size), size);
                assert_int_equal(elf_source_type.open(NULL, fd, -EBADF, &source, &(OpenReply){}), 0);
                for (uint64_t place = 0; place < size; place += 61) {
                        answer.span = (WireSpan){ .end = UINT64_MAX, .function = place };
                        source->type->look_up(source, place, &answer);
                        assert_true(rule_is_valid(&answer.span.rule, answer.steps));
                        assert_in_range(place, answer.span.start, answer.span.end - 1);
                        FOREACH_ARRAY (frame, answer.frames, answer.span.n_frames)
                                g_free(frame->name);
                }
                source->type->free(source);
        }
}

#define WITH(test, library)                                                                                 \
        {                                                                                                   \
                #test " " library, test, .initial_state = (char[]) {                                        \
                        library                                                                             \
                }                                                                                           \
        }

/* Given a file's path, it compares the rules for that one. */
int main(int argc, char *argv[]) {
        const struct CMUnitTest given[] = {
                cmocka_unit_test_prestate(test_rows_are_libdws, argv[argc - 1]),
                cmocka_unit_test_prestate(test_inference_finds_the_written_rules, argv[argc - 1]),
                cmocka_unit_test_prestate(test_spans_do_not_overlap, argv[argc - 1]),
        };
        const struct CMUnitTest tests[] = {
                WITH(test_rows_are_libdws, "libc.so.6"),
                WITH(test_rows_are_libdws, "libcrypto.so.3"),
                WITH(test_rows_are_libdws, "libstdc++.so.6"),
                WITH(test_inference_finds_the_written_rules, "libc.so.6"),
                WITH(test_inference_finds_the_written_rules, "libglib-2.0.so.0"),
                WITH(test_inference_finds_the_written_rules, "libsqlite3.so.0"),
                WITH(test_spans_do_not_overlap, "libz.so.1"),
                cmocka_unit_test(test_random_bytes_give_safe_rules),
        };

        elf_version(EV_CURRENT);
        return argc > 1 ? cmocka_run_group_tests(given, NULL, NULL) :
                          cmocka_run_group_tests(tests, NULL, NULL);
}
