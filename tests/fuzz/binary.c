/* An ELF file, for the source of the kind FUZZ_SOURCE. */

#include "daemon/worker/elf-file.h"
#include "daemon/worker/elf/exports.h"
#include "daemon/worker/find.h"
#include "tests/fuzz/answers.h"

#define SEGMENTS_ASKED 4
#define PLACES_ASKED 32

/* Spread over each segment, and then at the edge of each answer. */
static void ask_about_code(Source *source, Elf *elf, uint64_t seed) {
        g_autoptr(GArray) segments = elf_code_segments(elf);

        ask(source, seed);
        FOREACH_ARRAY (segment, (const Segment *) segments->data, MIN(segments->len, SEGMENTS_ASKED))
                for (uint64_t i = 0; i < PLACES_ASKED; i++) {
                        uint64_t stride = segment->size / PLACES_ASKED + 1;
                        uint64_t end = ask(source, segment->offset + i * stride + seed % stride);

                        ask(source, end - 1);
                        ask(source, end);
                }
        if (source->type->rest)
                source->type->rest(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_close_ int fd = file_of(data, size), scratch_fd = file_of(data, 0);
        g_autoptr(Elf) elf = NULL;
        OpenReply reply = {};
        Source *source;

        elf_version(EV_CURRENT);
        if (elf_map(fd, &elf) < 0 ||
            source_type_of(FUZZ_SOURCE)->open(NULL, fd, scratch_fd, &source, &reply) < 0)
                return 0;

        g_autoptr(GByteArray) exports = g_byte_array_new();
        exports_answer(fd, "main\0_*\0", exports);

        if (reply.wanted_build_id[0] || reply.wanted_name[0])
                source->type->add_companion(source, fd, scratch_fd, &reply);
        ask_about_code(source, elf, size > EI_PAD ? data[EI_PAD] : 0);
        if (source->type->offer_functions)
                function_find(source, "main", &(FindReply){});
        source->type->free(source);
        return 0;
}
