#include <string.h>

#include "daemon/pipeline/regex-jit.h"
#include "daemon/unwind/unwind.h"

/* A frame grows by a few words for each group in the pattern. */
#define FRAME_SIZE_MAX (4 * KIB)

size_t regex_jit_find_returns(const SampleRecord *sample,
                              const Mappings *mappings,
                              uint64_t ret[static REGEX_JIT_CANDIDATES_MAX]) {
        const Registers *registers = &sample->registers;
        const Abi *abi = registers->abi;
        uint64_t sp = registers->values[abi->sp], word;
        Unwinder unwinder;
        size_t n = 0;

        const Mapping *mapping = mappings_find(mappings, registers->values[abi->pc]);
        if (!mapping || mapping->file)
                return 0;

        unwinder_init(&unwinder, registers, sample->stack, sample->user);
        for (uint64_t slot = sp; slot - sp < FRAME_SIZE_MAX && n < REGEX_JIT_CANDIDATES_MAX &&
                                 unwinder_load(&unwinder, slot, &word);
             slot += abi->word_size) {
                mapping = mappings_find(mappings, arch_return_address(word));
                if (mapping && mapping->file && strstr(mapping->file->path, "/libpcre2-"))
                        ret[n++] = slot;
        }
        return n;
}

bool regex_jit_is_entered(const Frame *const *frames, size_t n_frames) {
        for (size_t i = 0; i < n_frames; i++)
                if (g_str_has_prefix(frames[i]->name, "pcre2_jit_match"))
                        return true;
        return false;
}
