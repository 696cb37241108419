#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/status/status.h"
#include "daemon/symbols/bpf-programs.h"

#define PROGRAMS_MAX 65536
#define FUNCTIONS_MAX 256 /* the verifier's limit for one program */

typedef struct Program {
        uint64_t start, end;
        Frame *frame;
} Program;

struct BpfPrograms {
        GArray *items; /* of Program, by address */
};

static void program_clear(void *p) {
        g_free(((Program *) p)->frame);
}

BpfPrograms *bpf_programs_new(void) {
        BpfPrograms *programs = g_new(BpfPrograms, 1);

        programs->items = g_array_new(false, false, sizeof(Program));
        g_array_set_clear_func(programs->items, program_clear);
        return programs;
}

void bpf_programs_free(BpfPrograms *programs) {
        g_array_unref(programs->items);
        g_free(programs);
}

/* Takes out what overlaps [start, end), and returns the index of the gap. */
static unsigned make_room(BpfPrograms *programs, uint64_t start, uint64_t end) {
        const Program *items = (const Program *) programs->items->data;
        size_t first = PARTITION_POINT(i, programs->items->len, items[i].end <= start);
        size_t last = PARTITION_POINT(i, programs->items->len, items[i].start < end);

        if (last > first)
                g_array_remove_range(programs->items, first, last - first);
        return first;
}

void bpf_programs_add(BpfPrograms *programs, uint64_t address, uint64_t size, const char *name) {
        unsigned at = make_room(programs, address, address + size);

        if (size == 0 || programs->items->len >= PROGRAMS_MAX)
                return;

        g_autofree char *text = g_utf8_make_valid(name, -1);
        Frame frame = { .name = text,
                        .file = g_str_has_prefix(name, "bpf_") ? "[bpf]" : "[kernel]",
                        .kind = FRAME_KERNEL,
                        .named = true };
        Program program = { address, address + size, frame_copy(&frame) };
        g_array_insert_val(programs->items, at, program);
}

void bpf_programs_remove(BpfPrograms *programs, uint64_t address) {
        make_room(programs, address, address + 1);
}

const Frame *bpf_programs_find(const BpfPrograms *programs, uint64_t address) {
        const Program *items = (const Program *) programs->items->data;
        size_t n = PARTITION_POINT(i, programs->items->len, items[i].start <= address);

        return n > 0 && address < items[n - 1].end ? items[n - 1].frame : NULL;
}

void bpf_programs_absorb(BpfPrograms *programs, BpfPrograms *listed) {
        FOREACH_ARRAY (program, (const Program *) listed->items->data, listed->items->len)
                if (!bpf_programs_find(programs, program->start))
                        bpf_programs_add(programs, program->start, program->end - program->start,
                                         program->frame->name);
        bpf_programs_free(listed);
}

static void add_functions(BpfPrograms *programs, uint32_t id, GHashTable *names) {
        uint64_t addresses[FUNCTIONS_MAX] = {};
        uint32_t sizes[FUNCTIONS_MAX] = {};
        struct bpf_prog_info info = {
                .nr_jited_ksyms = FUNCTIONS_MAX,
                .jited_ksyms = (uintptr_t) addresses,
                .nr_jited_func_lens = FUNCTIONS_MAX,
                .jited_func_lens = (uintptr_t) sizes,
        };

        _cleanup_close_ int fd = bpf_prog_get_fd_by_id(id);
        if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) < 0)
                return;

        for (size_t i = 0; i < MIN(info.nr_jited_ksyms, FUNCTIONS_MAX); i++) {
                const char *name = g_hash_table_lookup(names, GSIZE_TO_POINTER(addresses[i]));

                if (name)
                        bpf_programs_add(programs, addresses[i], sizes[i], name);
        }
}

BpfPrograms *bpf_programs_list(GHashTable *names) {
        BpfPrograms *programs = bpf_programs_new();
        uint32_t id = 0;
        int r;

        while ((r = bpf_prog_get_next_id(id, &id)) == 0)
                add_functions(programs, id, names);

        if (r == -EPERM)
                status_feature_absent("older_bpf_names", "it takes CAP_SYS_ADMIN to learn where BPF "
                                                         "programs end that were loaded before perfd");
        else
                status_feature_on("older_bpf_names");
        return programs;
}
