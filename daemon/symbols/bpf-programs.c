#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/status/status.h"
#include "daemon/symbols/bpf-programs.h"

#define PROGRAMS_MAX 65536
#define FUNCTIONS_MAX 256 /* the verifier's limit for one program */

/* Its samples may still be waiting for their user stacks. */
#define KEEP_UNLOADED (10 * NSEC_PER_SEC)

typedef struct Program {
        uint64_t start, end;
        nsec_t loaded, unloaded;
        Frame *frame;
} Program;

struct BpfPrograms {
        GArray *items; /* of Program, by address */
        nsec_t purged;
};

static void program_clear(void *p) {
        g_free(((Program *) p)->frame);
}

BpfPrograms *bpf_programs_new(void) {
        BpfPrograms *programs = g_new0(BpfPrograms, 1);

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

void bpf_programs_add(
        BpfPrograms *programs, uint64_t address, uint64_t size, const char *name, nsec_t time) {
        unsigned at = make_room(programs, address, address + size);

        if (size == 0 || programs->items->len >= PROGRAMS_MAX)
                return;

        g_autofree char *text = g_utf8_make_valid(name, -1);
        Frame frame = { .name = text,
                        .file = g_str_has_prefix(name, "bpf_") ? "[bpf]" : "[kernel]",
                        .kind = FRAME_KERNEL,
                        .named = true };
        Program program = { address, address + size, time, INT64_MAX, frame_copy(&frame) };
        g_array_insert_val(programs->items, at, program);
}

static Program *program_at(const BpfPrograms *programs, uint64_t address) {
        Program *items = (Program *) programs->items->data;
        size_t n = PARTITION_POINT(i, programs->items->len, items[i].start <= address);

        return n > 0 && address < items[n - 1].end ? &items[n - 1] : NULL;
}

void bpf_programs_remove(BpfPrograms *programs, uint64_t address, nsec_t time) {
        Program *program = program_at(programs, address);

        if (program)
                program->unloaded = time;
        if (time < programs->purged + KEEP_UNLOADED)
                return;

        programs->purged = time;
        for (unsigned i = programs->items->len; i-- > 0;)
                if (g_array_index(programs->items, Program, i).unloaded < time - KEEP_UNLOADED)
                        g_array_remove_index(programs->items, i);
}

const Frame *bpf_programs_find(const BpfPrograms *programs, uint64_t address, nsec_t time) {
        const Program *program = program_at(programs, address);

        return program && time >= program->loaded && time <= program->unloaded ? program->frame : NULL;
}

void bpf_programs_absorb(BpfPrograms *programs, BpfPrograms *listed) {
        FOREACH_ARRAY (program, (const Program *) listed->items->data, listed->items->len)
                if (!program_at(programs, program->start))
                        bpf_programs_add(programs, program->start, program->end - program->start,
                                         program->frame->name, 0);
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
                        bpf_programs_add(programs, addresses[i], sizes[i], name, 0);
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
