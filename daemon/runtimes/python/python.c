/* Puts the Python frames that were captured at the sample among the native ones. Each call of the evaluation
 * loop runs a group of them, and has left a mark on the C stack that says where the group belongs. */

#include <string.h>

#include "daemon/runtimes/python/layouts.h"
#include "daemon/runtimes/python/python.h"
#include "daemon/runtimes/python/records.h"

#define UNNAMED "[python]"

alignas(uint64_t) static const uint8_t program[] = {
#embed "daemon/runtimes/python.bpf"
};
static const BpfObject python_capture = { program, sizeof(program) };

enum {
        SYMBOL_LOOP,
        SYMBOL_RUNTIME,
        SYMBOL_VERSION,
        SYMBOL_FREE_THREADED,
        SYMBOL_TRACE_REFS
};

static const char *const symbols[] = {
        [SYMBOL_LOOP] = "_PyEval_EvalFrameDefault",
        [SYMBOL_RUNTIME] = "_PyRuntime",
        [SYMBOL_VERSION] = "Py_Version",
        /* Each of these builds gives every object a longer header. */
        [SYMBOL_FREE_THREADED] = "_Py_DecRefShared",
        [SYMBOL_TRACE_REFS] = "PyModule_Create2TraceRefs",
        NULL,
};

typedef struct Progress {
        size_t place; /* of the first record that has not been used */
        const PythonRecord
                *group_end; /* the first from there on that is not a frame; NULL if none is left */
        bool began, hides;
        bool was_in_file, was_in_loop; /* of the native frame before */
} Progress;

static_assert(sizeof(Progress) <= sizeof(((RuntimeWalk *) NULL)->scratch));
static_assert(sizeof(PythonParameters) <= sizeof(((RuntimeFile *) NULL)->parameters));

static int python_open_file(RuntimeFile *file, Error *error) {
        const Exports *exports = file->exports;
        const Export *loop = exports_find(exports, symbols[SYMBOL_LOOP]);
        const Export *runtime = exports_find(exports, symbols[SYMBOL_RUNTIME]);
        const Export *version = exports_find(exports, symbols[SYMBOL_VERSION]);

        if (!loop || !runtime || !version)
                return error_set(error, ENOTSUP,
                                 "it is older than Python 3.11, or does not export _PyRuntime");

        const PythonLayout *layout = python_layout_of(version->value);
        if (!layout)
                return error_set(error, ENOTSUP,
                                 "it is Python %u.%u.%u, and only the releases of 3.11 to 3.13 are known",
                                 (uint8_t) (version->value >> 24), (uint8_t) (version->value >> 16),
                                 (uint8_t) (version->value >> 8));
        if (exports_find(exports, symbols[SYMBOL_FREE_THREADED]))
                return error_set(error, ENOTSUP, "it is a free-threaded build of Python");
        if (exports_find(exports, symbols[SYMBOL_TRACE_REFS]))
                return error_set(error, ENOTSUP, "it is a build of Python with --with-trace-refs");

        /* A program that has Python linked into it has code of its own in the same file. */
        file->is_plumbing = strstr(strrchr(exports->path, '/') ?: "", "python") != NULL;
        file->state = (void *) loop;
        memcpy(file->parameters, &(PythonParameters){ runtime->address, *layout }, sizeof(PythonParameters));
        return 0;
}

static const Frame *frame_of(RuntimeWalk *walk, const PythonRecord *record) {
        uint64_t key = python_frame_key(&walk->capture, record);

        const Frame *known = runtime_frame_find(walk, key);
        if (known)
                return known;

        g_autofree char *name = python_text(&walk->capture, record->frame.name);
        g_autofree char *file = python_text(&walk->capture, record->frame.file);
        return runtime_frame_keep(walk, key,
                                  &(Frame){ .name = name ?: UNNAMED,
                                            .file = file ?: UNNAMED,
                                            .source = file,
                                            .line = record->frame.line,
                                            .kind = FRAME_MANAGED,
                                            .named = name != NULL });
}

static void find_group_end(const RuntimeWalk *walk, Progress *progress) {
        size_t place = progress->place;

        do
                progress->group_end = python_record_next(&walk->capture, &place);
        while (progress->group_end && progress->group_end->type == PYTHON_RECORD_FRAME);
}

static void append_group(RuntimeWalk *walk, Progress *progress) {
        const PythonRecord *last = NULL;
        const Frame *frame = NULL;

        for (const PythonRecord *record;
             (record = python_record_next(&walk->capture, &progress->place)) != progress->group_end;
             last = record) {
                /* A recursion repeats one record. */
                if (!last || record->bits != last->bits)
                        frame = frame_of(walk, record);
                runtime_append(walk, frame);
        }
        find_group_end(walk, progress);
}

/* Whether the native frame before this one was the call of the loop that ran the next group. */
static bool has_passed_group(const RuntimeWalk *walk, const Progress *progress) {
        const Registers *registers = &walk->unwinder->registers;
        const PythonRecord *end = progress->group_end;

        if (!end)
                return false;
        /* Once the walk has joined the kernel's chain, it has no stack pointer. */
        if (end->type != PYTHON_RECORD_ENTRY || walk->unwinder->chain_next > 0)
                return progress->was_in_loop;
        return progress->was_in_file && end->entry.address < registers->values[registers->abi->sp];
}

static RuntimeStep python_step(RuntimeWalk *walk) {
        const RuntimeFile *file = walk->process->file;
        const Export *loop = file->state;
        Progress *progress = (Progress *) walk->scratch;

        /* With no Python frame to show, as during start-up, the interpreter's own are all that there is. */
        if (!progress->began) {
                size_t place = 0;
                const PythonRecord *first;

                while ((first = python_record_next(&walk->capture, &place)) &&
                       first->type != PYTHON_RECORD_FRAME)
                        continue;
                progress->began = true;
                progress->hides = first != NULL;
                find_group_end(walk, progress);
        }

        if (has_passed_group(walk, progress)) {
                uint8_t type = progress->group_end->type;

                append_group(walk, progress);
                if (type != PYTHON_RECORD_ENTRY)
                        return type == PYTHON_RECORD_TOO_DEEP ? RUNTIME_TOO_DEEP : RUNTIME_STUCK;
        }

        /* With -X perf, the loop is called through a trampoline that names the function once more. */
        bool is_trampoline = progress->was_in_loop && walk->mapping && !walk->mapping->file;
        uint64_t address = unwinder_address(walk->unwinder) - walk->process->bias;

        progress->was_in_file = walk->in_file;
        progress->was_in_loop = walk->in_file && address - loop->address < loop->size;
        /* The program's entry point is none of the interpreter's machinery. */
        progress->hides &= progress->group_end || walk->in_file || is_trampoline;

        bool is_plumbing = is_trampoline || (file->is_plumbing ? walk->in_file : progress->was_in_loop);
        return progress->hides && is_plumbing ? RUNTIME_PLUMBING : RUNTIME_DECLINED;
}

/* Where the native stack is cut short, the Python frames beyond the cut are still known. */
static void python_end(RuntimeWalk *walk) {
        Progress *progress = (Progress *) walk->scratch;

        while (progress->group_end)
                append_group(walk, progress);
}

const RuntimeModule python_module = {
        .name = "python",
        .symbols = symbols,
        .capture = &python_capture,
        .open_file = python_open_file,
        .step = python_step,
        .end = python_end,
};
