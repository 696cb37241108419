#include <string.h>

#include "daemon/runtimes/hotspot/layout.h"

#define TABLE_ROWS_MAX 4096
#define ROW_SIZE_MAX 128
#define ROUTINES_MAX 256
#define PAGE_SIZE_MIN 4096
#define UNSET UINT16_MAX

const char *const jvm_exports[EXPORT_COUNT + 1] = {
        [EXPORT_FIELDS] = "gHotSpotVMStructs",
        [EXPORT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
        [EXPORT_FIELD_TYPE_AT] = "gHotSpotVMStructEntryTypeNameOffset",
        [EXPORT_FIELD_NAME_AT] = "gHotSpotVMStructEntryFieldNameOffset",
        [EXPORT_FIELD_OFFSET_AT] = "gHotSpotVMStructEntryOffsetOffset",
        [EXPORT_FIELD_ADDRESS_AT] = "gHotSpotVMStructEntryAddressOffset",
        [EXPORT_TYPES] = "gHotSpotVMTypes",
        [EXPORT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
        [EXPORT_TYPE_NAME_AT] = "gHotSpotVMTypeEntryTypeNameOffset",
        [EXPORT_TYPE_SIZE_AT] = "gHotSpotVMTypeEntrySizeOffset",
};

typedef struct Member {
        const char *type, *name;
        uint8_t width;
} Member;

#define AS_MEMBER(id, type, name, ...) { #type, #name, __VA_ARGS__ },
#define AS_TYPE_NAME(id, type) #type,

static const Member fields[] = { JVM_FIELDS(AS_MEMBER) };
static const Member variables[] = { JVM_VARIABLES(AS_MEMBER) };
static const char *const types[] = { JVM_TYPES(AS_TYPE_NAME) };

void jvm_read_string(Target *target, uint64_t address, char *buffer, size_t size) {
        /* The next page need not be there. */
        size_t first = MIN(size - 1, PAGE_SIZE_MIN - address % PAGE_SIZE_MIN);

        buffer[size - 1] = '\0';
        if (!target_read(target, address, buffer, first) ||
            (first < size - 1 && !memchr(buffer, '\0', first) &&
             !target_read(target, address + first, buffer + first, size - 1 - first)))
                buffer[0] = '\0';
}

static uint64_t fetch_number(Target *target, uint64_t address, size_t width) {
        uint64_t value = 0;

        return target_read(target, address, &value, width) ? GUINT64_FROM_LE(value) : 0;
}

uint64_t layout_get(const Layout *layout, const uint8_t *bytes, JvmField field) {
        uint64_t value = 0;

        memcpy(&value, bytes + layout->offsets[field], fields[field].width);
        return GUINT64_FROM_LE(value);
}

uint64_t layout_fetch(const Layout *layout, Target *target, uint64_t address, JvmField field) {
        return fetch_number(target, address + layout->offsets[field], fields[field].width);
}

uint64_t layout_variable(const Layout *layout, Target *target, JvmVariable variable) {
        return fetch_number(target, layout->variables[variable], variable == VARIABLE_VERSION ? 4 : 8);
}

/* One of the two tables. Its rows are words at given offsets, and it ends at a row that names no type. */
typedef struct Table {
        Target *target;
        uint64_t next, stride, type_at;
        unsigned n_rows;
        uint8_t row[ROW_SIZE_MAX];
        uint64_t type_address;
        char type[64];
} Table;

static uint64_t table_word(const Table *table, uint64_t at) {
        uint64_t word = 0;

        if (at <= sizeof(table->row) - sizeof(word))
                memcpy(&word, table->row + at, sizeof(word));
        return word;
}

static bool table_next(Table *table) {
        if (table->n_rows++ >= TABLE_ROWS_MAX || table->stride > sizeof(table->row) ||
            !target_read(table->target, table->next, table->row, table->stride))
                return false;
        table->next += table->stride;

        uint64_t address = table_word(table, table->type_at);
        if (address != table->type_address)
                jvm_read_string(table->target, address, table->type, sizeof(table->type));
        table->type_address = address;
        return address != 0;
}

/* A name of NULL matches any. */
static ssize_t find_member(const Member *members, size_t n, const char *type, const char *name) {
        FOREACH_ARRAY (member, members, n)
                if (g_str_equal(member->type, type) && (!name || g_str_equal(member->name, name)))
                        return member - members;
        return -1;
}

static void add_routine(Layout *layout, const char *name, uint64_t variable) {
        Routine routine = { variable };

        if (name[0] != '_' || strstr(name, "_table") || layout->routines->len >= ROUTINES_MAX)
                return;
        g_strlcpy(routine.name, name + 1, sizeof(routine.name));
        g_array_append_val(layout->routines, routine);
}

static void read_members(Layout *layout, Target *target, const uint64_t *values) {
        Table table = { target, values[EXPORT_FIELDS], values[EXPORT_FIELD_STRIDE],
                        values[EXPORT_FIELD_TYPE_AT] };
        char name[64];

        while (table_next(&table)) {
                if (find_member(fields, FIELD_COUNT, table.type, NULL) < 0 &&
                    find_member(variables, VARIABLE_COUNT, table.type, NULL) < 0)
                        continue;

                jvm_read_string(target, table_word(&table, values[EXPORT_FIELD_NAME_AT]), name,
                                sizeof(name));
                /* 21 wraps the same bits in a class. */
                if (g_str_equal(name, "_flags._flags"))
                        name[strlen("_flags")] = '\0';

                uint64_t offset = table_word(&table, values[EXPORT_FIELD_OFFSET_AT]);
                uint64_t address = table_word(&table, values[EXPORT_FIELD_ADDRESS_AT]);
                ssize_t field = find_member(fields, FIELD_COUNT, table.type, name);
                ssize_t variable = find_member(variables, VARIABLE_COUNT, table.type, name);

                if (field >= 0 && offset <= STRUCT_SIZE_MAX - sizeof(uint64_t))
                        layout->offsets[field] = offset;
                else if (variable >= 0)
                        layout->variables[variable] = address;
                else if (g_str_equal(table.type, "StubRoutines"))
                        add_routine(layout, name, address);
        }
}

static void read_sizes(Layout *layout, Target *target, const uint64_t *values) {
        Table table = { target, values[EXPORT_TYPES], values[EXPORT_TYPE_STRIDE],
                        values[EXPORT_TYPE_NAME_AT] };

        while (table_next(&table))
                for (JvmType type = 0; type < TYPE_COUNT; type++) {
                        uint64_t size = table_word(&table, values[EXPORT_TYPE_SIZE_AT]);

                        if (size <= STRUCT_SIZE_MAX && g_str_equal(types[type], table.type))
                                layout->sizes[type] = size;
                }
}

static bool is_complete(const Layout *layout) {
        for (JvmVariable variable = 0; variable < VARIABLE_COUNT; variable++)
                if (layout->variables[variable] == 0)
                        return false;

        for (JvmType type = 0; type < TYPE_COUNT; type++) {
                if (layout->sizes[type] == 0)
                        return false;

                for (JvmField field = 0; field < FIELD_COUNT; field++)
                        if (layout->offsets[field] == UNSET ||
                            (g_str_equal(fields[field].type, types[type]) &&
                             layout->offsets[field] + fields[field].width > layout->sizes[type]))
                                return false;
        }
        return true;
}

int layout_read(Layout *layout, Target *target, const uint64_t exports[EXPORT_COUNT]) {
        uint64_t values[EXPORT_COUNT];

        layout_clear(layout);
        layout->routines = g_array_new(false, false, sizeof(Routine));
        memset(layout->offsets, 0xff, sizeof(layout->offsets));

        /* The library's constructors fill in the tables. */
        for (JvmExport i = 0; i < EXPORT_COUNT; i++)
                values[i] = fetch_number(target, exports[i], sizeof(uint64_t));
        if (values[EXPORT_FIELD_STRIDE] == 0 || values[EXPORT_TYPE_STRIDE] == 0)
                return -EAGAIN;

        read_members(layout, target, values);
        read_sizes(layout, target, values);

        /* A process that has gone in the meantime says nothing about the layout. */
        if (fetch_number(target, exports[EXPORT_FIELD_STRIDE], sizeof(uint64_t)) == 0)
                return -EAGAIN;
        if (layout->variables[VARIABLE_VERSION] == 0)
                return -EPROTONOSUPPORT;

        layout->version = layout_variable(layout, target, VARIABLE_VERSION);
        if (layout->version == 0)
                return -EAGAIN;

        /* The tables do not tell how frames or debug information are laid out. */
        return (layout->version == 17 || layout->version == 21) && is_complete(layout) ? 0 :
                                                                                         -EPROTONOSUPPORT;
}

void layout_clear(Layout *layout) {
        g_clear_pointer(&layout->routines, g_array_unref);
        *layout = (Layout){};
}

uint8_t number_stream_byte(NumberStream *stream) {
        stream->overrun |= stream->next >= stream->end;
        return stream->overrun ? 0 : *stream->next++;
}

/* UNSIGNED5: up to five digits in base 64, of which one below 192 is the last. 21 adds one to each, so that
 * no byte is zero. */
uint32_t number_stream_unsigned(NumberStream *stream) {
        uint32_t excess = stream->version >= 21, sum = 0;

        for (unsigned shift = 0; shift < 5 * 6; shift += 6) {
                uint32_t digit = number_stream_byte(stream);

                sum += (digit - excess) << shift;
                if (digit < 192)
                        break;
        }
        return stream->overrun ? 0 : sum;
}

uint32_t number_stream_signed(NumberStream *stream) {
        uint32_t folded = number_stream_unsigned(stream);

        return (folded >> 1) ^ -(folded & 1);
}
