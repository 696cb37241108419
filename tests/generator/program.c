#include "tests/generator/program.h"

/* tests/bench/history_variety.py prints what these are set by. */
const Shape shapes[] = {
        [SHAPE_CACHE] = { "cache", "/usr/bin/cache-server", 600, 3, 4, 7, 0.11, 0.5, 1, 4, 0 },
        [SHAPE_WEB] = { "web", "/usr/bin/web-worker", 1200, 3, 7, 9, 0.085, 0.03, 4, 1, 0 },
        [SHAPE_BUILD] = { "build", "/usr/lib/compiler", 6000, 4, 13, 15, 0.44, 0.08, 2, 1, 60 },
        [SHAPE_ARCHIVE] = { "archive", "/usr/bin/archiver", 200, 2, 8, 5, 0.07, 0.01, 1, 2, 0 },
        [SHAPE_KERNEL] = { "kworker", "[kernel]", 1200, 3, 2, 9, 0.07, 1, 8, 1, 0 },
};

struct Program {
        ShapeKind kind;
        uint64_t build;
        Frame **frames; /* made when first drawn */
};

Program *program_new(ShapeKind kind, uint64_t build) {
        Program *program = g_new(Program, 1);

        *program = (Program){ kind, scramble(build), g_new0(Frame *, shapes[kind].n_functions) };
        return program;
}

void program_free(Program *program) {
        FOREACH_ARRAY (frame, program->frames, shapes[program->kind].n_functions)
                g_free(*frame);
        g_free(program->frames);
        g_free(program);
}

static Frame *make_frame(const Program *program, unsigned function) {
        static const char *const words[] = {
                "parse",  "read",  "write",  "find",   "hash",   "alloc",  "free",  "node",
                "list",   "tree",  "buffer", "flush",  "encode", "decode", "match", "walk",
                "expand", "check", "lookup", "insert", "value",  "call",   "event", "reply",
                "query",  "block", "frame",  "type",   "scope",  "table",  "copy",  "sort",
        };
        const Shape *shape = &shapes[program->kind];
        g_autoptr(GString) name =
                g_string_new(function == 0 && program->kind != SHAPE_KERNEL ? "main" : NULL);
        g_autofree char *build_id =
                g_compute_checksum_for_data(G_CHECKSUM_SHA1, (void *) &program->build, 8);
        uint64_t letters = scramble(function * 8 + program->kind + 1);

        if (name->len == 0) {
                for (unsigned i = 0; i < shape->name_words; i++, letters /= G_N_ELEMENTS(words))
                        g_string_append_printf(name, "%s_", words[letters % G_N_ELEMENTS(words)]);
                g_string_append_printf(name, "%c%u", shape->name[0], function);
        }
        return frame_copy(&(Frame){
                .name = name->str,
                .file = shape->file,
                .build_id = program->kind == SHAPE_KERNEL ? NULL : build_id,
                .kind = program->kind == SHAPE_KERNEL ? FRAME_KERNEL : FRAME_NATIVE,
                .named = true,
        });
}

/* A few functions are called from everywhere, and most from few places. */
static unsigned callee_of(const Program *program, unsigned caller, unsigned choice) {
        uint64_t bits = scramble(program->build + caller * 256 + choice) >> 44;

        return 1 + (bits * bits >> 20) * (shapes[program->kind].n_functions - 1) / (1 << 20);
}

const Frame **program_draw(Program *program, Random *random, const Frame **end) {
        const Shape *shape = &shapes[program->kind];
        uint32_t turn = shape->turn * 65536;
        uint64_t path = program->build;
        unsigned function = 0, stop = shape->trunk + shape->depth;

        for (unsigned level = 1;; level++) {
                if (!program->frames[function])
                        program->frames[function] = make_frame(program, function);
                *--end = program->frames[function];
                if (level >= MIN(stop, PROGRAM_DEPTH_MAX / 2))
                        return end;

                uint64_t bits = level < shape->trunk ? UINT64_MAX : random_next(random);
                unsigned choice = 0;
                if ((uint16_t) bits < turn) {
                        /* The caller's own time, or one of its other callees, each rarer than the last. */
                        choice = 256 / (1 + (uint8_t) (bits >> 16)) % 256;
                        if ((bits >> 24) % 8 == 0)
                                return end;

                        path = scramble(path + level * 256 + choice);
                        stop = MAX(level + 1, shape->trunk + shape->depth / 2 + path % (shape->depth + 1));
                }
                function = callee_of(program, function, choice);
        }
}
