/* The layouts follow pcHeader, moduledata, _func and inlinedCall in Go's runtime package. */

#include "daemon/worker/runtimes/pclntab.h"

#define WORD sizeof(uint64_t)

/* The words of a moduledata. Those after these move from release to release. */
#define MODULE_MAX_PC 21
#define MODULE_TEXT 22
#define MODULE_FIRST_DATA_BASE 38

/* The fields of a function, counted from the end of its address. */
#define FIELD_NAME 0
#define FIELD_DEPTHS 12
#define FIELD_FILES 16
#define FIELD_LINES 20
#define FIELD_N_TABLES 24
#define FIELD_UNIT 28

#define FLAG_WRITES_SP 2
#define TABLE_INLINED_CALL 2
#define DATA_INLINED_CALLS 3

#define INLINING_DEPTH_MAX 128
#define FUNCTIONS_TRIED_MAX 256

/* Of one table of one function. The largest that a compiler writes are a small part of this. */
#define RUNS_SIZE_MAX MIB

struct PclntabLayout {
        uint32_t magic;
        uint8_t offsets;      /* in the header: where the offsets of its five parts are */
        uint8_t address_size; /* a word for a whole address, half of one for an offset from a base */
        uint8_t tables;       /* in a function: after its id, flags, a spare byte and its count of data */
        uint8_t call_size, call_name, call_site; /* of an inlined call */
};

static const PclntabLayout layouts[] = {
        { 0xfffffffa, 24, 8, 36, 20, 12, 16 }, /* Go 1.16 */
        { 0xfffffff0, 32, 4, 36, 20, 12, 16 }, /* Go 1.18 */
        { 0xfffffff1, 32, 4, 40, 16, 4, 8 },   /* Go 1.20 */
};

static const PclntabLayout *layout_of(View header) {
        FOREACH_ARRAY (layout, layouts, G_N_ELEMENTS(layouts))
                if (view_number(header, 0, 6) == layout->magic && view_number(header, 7, 1) == WORD)
                        return layout;
        return NULL;
}

uint64_t pclntab_names_offset(View header) {
        const PclntabLayout *layout = layout_of(header);

        return layout ? view_u64(header, layout->offsets) : 0;
}

static uint64_t function_start(const Pclntab *table, size_t index) {
        size_t size = table->layout->address_size;

        return table->text + view_number(table->functions, 2 * index * size, size);
}

static GoFunction function_at(const Pclntab *table, size_t index) {
        size_t size = table->layout->address_size;
        uint64_t offset = view_number(table->functions, (2 * index + 1) * size, size);

        return (GoFunction){ function_start(table, index), function_start(table, index + 1),
                             view_from(table->functions, offset + size) };
}

static bool take_varint(View *bytes, uint32_t *ret) {
        uint32_t value = 0;

        for (unsigned i = 0; i < MIN(bytes->size, 5); i++) {
                value |= (uint32_t) (bytes->data[i] & 0x7f) << 7 * i;
                if (bytes->data[i] < 0x80) {
                        *bytes = view_from(*bytes, i + 1);
                        *ret = value;
                        return true;
                }
        }
        return false;
}

/* A table is pairs of a change in value, with its sign in the lowest bit, and the length that it holds for.
 * Where the table says nothing, the value is -1. */
static GoRun run_at(const Pclntab *table, const GoFunction *function, size_t field, uint64_t address) {
        uint32_t offset = view_u32(function->fields, field), value = -1, change, length;
        View bytes = offset > 0 ? view_slice(table->runs, offset, RUNS_SIZE_MAX) : (View){};
        uint64_t start = function->start;

        while (take_varint(&bytes, &change) && (change != 0 || start == function->start) &&
               take_varint(&bytes, &length) && length > 0) {
                uint64_t end = start + (uint64_t) length * table->instruction_size;

                value += change & 1 ? ~(change >> 1) : change >> 1;
                if (address < end)
                        return (GoRun){ start, end, (int32_t) value };
                start = end;
        }
        return (GoRun){ MIN(start, address), UINT64_MAX, -1 };
}

static GoRun inlined_call_at(const Pclntab *table, const GoFunction *function, uint64_t address) {
        if (view_u32(function->fields, FIELD_N_TABLES) <= TABLE_INLINED_CALL)
                return (GoRun){ 0, UINT64_MAX, -1 };
        return run_at(table, function, table->layout->tables + TABLE_INLINED_CALL * sizeof(uint32_t),
                      address);
}

static View inlined_calls(const Pclntab *table, const GoFunction *function) {
        size_t size = table->layout->address_size, tables = table->layout->tables;
        uint64_t data = tables + view_u32(function->fields, FIELD_N_TABLES) * sizeof(uint32_t);

        if (view_number(function->fields, tables - 1, 1) <= DATA_INLINED_CALLS)
                return (View){};

        uint64_t place =
                view_number(function->fields, data + -data % size + DATA_INLINED_CALLS * size, size);
        if (size == WORD ? place == 0 : place == UINT32_MAX || table->data_base == 0)
                return (View){};
        return go_module_at(table->module, table->data_base + place);
}

/* The first inlined call of a function has a name, and is made by that function itself. */
static bool inlined_calls_are_sound(const Pclntab *table) {
        const PclntabLayout *layout = table->layout;

        for (size_t i = 0; i < MIN(table->n_functions, FUNCTIONS_TRIED_MAX); i++) {
                GoFunction function = function_at(table, i);
                View call = inlined_calls(table, &function);
                uint32_t name = view_u32(call, layout->call_name);
                uint64_t site = function.start + view_u32(call, layout->call_site);

                if (view_u32(function.fields, FIELD_N_TABLES) <= TABLE_INLINED_CALL ||
                    view_u32(function.fields, layout->tables + TABLE_INLINED_CALL * sizeof(uint32_t)) == 0)
                        continue;
                if (name == 0 || name >= table->names.size || table->names.data[name - 1] != '\0' ||
                    site >= function.end || inlined_call_at(table, &function, site).value >= 0)
                        return false;
        }
        return true;
}

/* The pclntab's version does not say which word of the moduledata this is, so each is tried. */
static void find_data_base(Pclntab *table) {
        for (size_t i = MODULE_FIRST_DATA_BASE; i < GO_MODULE_WORDS; i++) {
                table->data_base = table->module->words[i];
                if (inlined_calls_are_sound(table))
                        return;
        }
        table->data_base = 0;
}

int pclntab_init(Pclntab *table, const GoModule *module) {
        View header = module->pclntab;
        const PclntabLayout *layout = layout_of(header);

        if (!layout)
                return -EBADMSG;

        *table = (Pclntab){
                .module = module,
                .layout = layout,
                .n_functions = view_u64(header, WORD),
                .instruction_size = view_number(header, 6, 1),
                .text = layout->address_size == WORD ? 0 : module->words[MODULE_TEXT],
        };
        View *const parts[] = { &table->names, &table->units, &table->files, &table->runs,
                                &table->functions };
        for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
                *parts[i] = view_from(header, view_u64(header, layout->offsets + i * WORD));

        /* The ends differ if a linker has put code of its own between Go's, and then names would be wrong.
         */
        if (table->n_functions >= table->functions.size / layout->address_size / 2 ||
            function_start(table, table->n_functions) != module->words[MODULE_MAX_PC])
                return -EBADMSG;

        if (layout->address_size != WORD)
                find_data_base(table);
        return 0;
}

uint64_t pclntab_code_size(const Pclntab *table) {
        return function_start(table, table->n_functions) - function_start(table, 0);
}

bool pclntab_find(const Pclntab *table, uint64_t address, Answer *answer, GoFunction *ret) {
        size_t n = PARTITION_POINT(i, table->n_functions + 1, function_start(table, i) <= address);

        answer_narrow(answer, n > 0 ? function_start(table, n - 1) : 0,
                      n <= table->n_functions ? function_start(table, n) : UINT64_MAX);
        if (n == 0 || n > table->n_functions)
                return false;
        *ret = function_at(table, n - 1);
        return true;
}

static View file_name(const Pclntab *table, const GoFunction *function, int32_t number) {
        uint64_t index = (uint64_t) view_u32(function->fields, FIELD_UNIT) + (uint32_t) number;

        return number < 0 ? (View){} :
                            view_from(table->files, view_u32(table->units, index * sizeof(uint32_t)));
}

static bool text_is(View text, const char *expected) {
        return text.size > strlen(expected) && memcmp(text.data, expected, strlen(expected) + 1) == 0;
}

bool go_function_is(const Pclntab *table, const GoFunction *function, const char *name) {
        return text_is(view_from(table->names, view_u32(function->fields, FIELD_NAME)), name);
}

bool go_function_is_generated(const Pclntab *table, const GoFunction *function) {
        GoRun file = run_at(table, function, FIELD_FILES, function->start);

        return text_is(file_name(table, function, file.value), "<autogenerated>");
}

void pclntab_offer_functions(const Pclntab *table, const GArray *segments, FunctionSearch *search) {
        for (size_t i = 0; i < table->n_functions; i++) {
                GoFunction function = function_at(table, i);
                g_autofree char *name = view_text(
                        view_from(table->names, view_u32(function.fields, FIELD_NAME)), WORKER_TEXT_MAX);

                function_search_offer(search, segments,
                                      (Function){ name ?: "", function.start,
                                                  .is_second = go_function_is_generated(table, &function) });
        }
}

bool go_function_writes_sp(const Pclntab *table, const GoFunction *function) {
        return view_number(function->fields, table->layout->tables - 3, 1) & FLAG_WRITES_SP;
}

bool go_function_depth(const Pclntab *table, const GoFunction *function, uint64_t address, GoRun *ret) {
        GoRun run = run_at(table, function, FIELD_DEPTHS, address);

        if (run.end == UINT64_MAX)
                return false;
        *ret = run;
        return true;
}

void go_function_add_frames(const Pclntab *table,
                            const GoFunction *function,
                            uint64_t address,
                            Answer *answer) {
        const PclntabLayout *layout = table->layout;
        View calls = inlined_calls(table, function);

        /* Each inlined call points at an instruction that has the position of its call site. */
        for (unsigned depth = 0;; depth++) {
                GoRun file = run_at(table, function, FIELD_FILES, address),
                      line = run_at(table, function, FIELD_LINES, address),
                      index = inlined_call_at(table, function, address);
                View call = index.value < 0 || depth == INLINING_DEPTH_MAX ?
                                    (View){} :
                                    view_from(calls, (uint64_t) index.value * layout->call_size);
                bool is_inlined = call.size >= layout->call_size;
                uint32_t name = is_inlined ? view_u32(call, layout->call_name) :
                                             view_u32(function->fields, FIELD_NAME);

                if (depth == 0)
                        answer_narrow(answer, MAX(MAX(file.start, line.start), index.start),
                                      MIN(MIN(file.end, line.end), index.end));
                answer_add_frame(answer, view_text(view_from(table->names, name), WORKER_TEXT_MAX),
                                 view_text(file_name(table, function, file.value), WORKER_TEXT_MAX),
                                 MAX(line.value, 0));
                if (!is_inlined)
                        return;
                address = function->start + view_u32(call, layout->call_site);
        }
}
