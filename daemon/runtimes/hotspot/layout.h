/* Where a JVM keeps what, from the tables in which it describes its own structures to debuggers. */
#pragma once

#include "daemon/runtimes/target.h"

/* The exported variables that lead to the tables. */
typedef enum JvmExport {
        EXPORT_FIELDS,
        EXPORT_FIELD_STRIDE,
        EXPORT_FIELD_TYPE_AT,
        EXPORT_FIELD_NAME_AT,
        EXPORT_FIELD_OFFSET_AT,
        EXPORT_FIELD_ADDRESS_AT,
        EXPORT_TYPES,
        EXPORT_TYPE_STRIDE,
        EXPORT_TYPE_NAME_AT,
        EXPORT_TYPE_SIZE_AT,
        EXPORT_COUNT,
} JvmExport;

extern const char *const jvm_exports[EXPORT_COUNT + 1];

/* Each with its width in bytes. One of 0 stands for the start of an array, or of a struct within another. */
#define JVM_FIELDS(X)                                                                                       \
        X(ARRAY_LENGTH, GrowableArrayBase, _len, 4)                                                         \
        X(ARRAY_DATA, GrowableArray<int>, _data, 8)                                                         \
        X(HEAP_MEMORY, CodeHeap, _memory, 0)                                                                \
        X(HEAP_MAP, CodeHeap, _segmap, 0)                                                                   \
        X(HEAP_SHIFT, CodeHeap, _log2_segment_size, 4)                                                      \
        X(SPACE_LOW, VirtualSpace, _low_boundary, 8)                                                        \
        X(SPACE_HIGH, VirtualSpace, _high_boundary, 8)                                                      \
        X(BLOCK_USED, HeapBlock::Header, _used, 1)                                                          \
        X(BLOB_NAME, CodeBlob, _name, 8)                                                                    \
        X(BLOB_SIZE, CodeBlob, _size, 4)                                                                    \
        X(BLOB_HEADER_SIZE, CodeBlob, _header_size, 4)                                                      \
        X(BLOB_FRAME_WORDS, CodeBlob, _frame_size, 4)                                                       \
        X(BLOB_CODE_BEGIN, CodeBlob, _code_begin, 8)                                                        \
        X(BLOB_CODE_END, CodeBlob, _code_end, 8)                                                            \
        X(NMETHOD_METHOD, CompiledMethod, _method, 8)                                                       \
        X(NMETHOD_SCOPES, CompiledMethod, _scopes_data_begin, 8)                                            \
        X(NMETHOD_DEOPT, CompiledMethod, _deopt_handler_begin, 8)                                           \
        X(NMETHOD_DEOPT_HANDLE, CompiledMethod, _deopt_mh_handler_begin, 8)                                 \
        X(NMETHOD_ORIGINAL_PC_AT, nmethod, _orig_pc_offset, 4)                                              \
        X(NMETHOD_STUBS_AT, nmethod, _stub_offset, 4)                                                       \
        X(NMETHOD_METADATA_AT, nmethod, _metadata_offset, 4)                                                \
        X(NMETHOD_PCS_AT, nmethod, _scopes_pcs_offset, 4)                                                   \
        X(NMETHOD_PCS_END_AT, nmethod, _dependencies_offset, 4)                                             \
        X(NMETHOD_ID, nmethod, _compile_id, 4)                                                              \
        X(PC_OFFSET, PcDesc, _pc_offset, 4)                                                                 \
        X(PC_SCOPE, PcDesc, _scope_decode_offset, 4)                                                        \
        X(QUEUE_BUFFER, StubQueue, _stub_buffer, 8)                                                         \
        X(QUEUE_END, StubQueue, _queue_end, 4)                                                              \
        X(CODELET_SIZE, InterpreterCodelet, _size, 4)                                                       \
        X(CODELET_NAME, InterpreterCodelet, _description, 8)                                                \
        X(METHOD_CONST, Method, _constMethod, 8)                                                            \
        X(CONST_POOL, ConstMethod, _constants, 8)                                                           \
        X(CONST_WORDS, ConstMethod, _constMethod_size, 4)                                                   \
        X(CONST_FLAGS, ConstMethod, _flags, 2)                                                              \
        X(CONST_CODE_SIZE, ConstMethod, _code_size, 2)                                                      \
        X(CONST_NAME, ConstMethod, _name_index, 2)                                                          \
        X(POOL_HOLDER, ConstantPool, _pool_holder, 8)                                                       \
        X(POOL_LENGTH, ConstantPool, _length, 4)                                                            \
        X(POOL_SOURCE, ConstantPool, _source_file_name_index, 2)                                            \
        X(CLASS_NAME, Klass, _name, 8)                                                                      \
        X(CLASS_LOADER, Klass, _class_loader_data, 8)                                                       \
        X(CLASS_NEXT, Klass, _next_link, 8)                                                                 \
        X(LOADER_CLASSES, ClassLoaderData, _klasses, 8)                                                     \
        X(SYMBOL_LENGTH, Symbol, _length, 2)                                                                \
        X(SYMBOL_BODY, Symbol, _body, 0)                                                                    \
        X(COUNTERS_FIRST_AT, PerfDataPrologue, entry_offset, 4)                                             \
        X(COUNTERS_COUNT, PerfDataPrologue, num_entries, 4)                                                 \
        X(COUNTER_SIZE, PerfDataEntry, entry_length, 4)                                                     \
        X(COUNTER_NAME_AT, PerfDataEntry, name_offset, 4)                                                   \
        X(COUNTER_VALUE_AT, PerfDataEntry, data_offset, 4)

#define JVM_VARIABLES(X)                                                                                    \
        X(VERSION, Abstract_VM_Version, _vm_major_version)                                                  \
        X(HEAPS, CodeCache, _heaps)                                                                         \
        X(INTERPRETER, AbstractInterpreter, _code)                                                          \
        X(CALL_RETURN, StubRoutines, _call_stub_return_address)                                             \
        X(COUNTERS, PerfMemory, _prologue)

#define JVM_TYPES(X)                                                                                        \
        X(BLOCK, HeapBlock)                                                                                 \
        X(BLOB, CodeBlob)                                                                                   \
        X(NMETHOD, nmethod)                                                                                 \
        X(PC, PcDesc)                                                                                       \
        X(QUEUE, StubQueue)                                                                                 \
        X(CODELET, InterpreterCodelet)                                                                      \
        X(CONST, ConstMethod)                                                                               \
        X(POOL, ConstantPool)                                                                               \
        X(COUNTER, PerfDataEntry)

#define AS_FIELD(name, ...) FIELD_##name,
#define AS_VARIABLE(name, ...) VARIABLE_##name,
#define AS_TYPE(name, ...) TYPE_##name,

/* clang-format off */
typedef enum JvmField { JVM_FIELDS(AS_FIELD) FIELD_COUNT } JvmField;
typedef enum JvmVariable { JVM_VARIABLES(AS_VARIABLE) VARIABLE_COUNT } JvmVariable;
typedef enum JvmType { JVM_TYPES(AS_TYPE) TYPE_COUNT } JvmType;
/* clang-format on */

/* No type is larger, and no field ends later. */
#define STRUCT_SIZE_MAX 512

/* A variable that holds the entry of a hand-written routine, such as that which copies arrays. */
typedef struct Routine {
        uint64_t variable;
        char name[56];
} Routine;

typedef struct Layout {
        unsigned version; /* 0 while the JVM is starting */
        uint16_t offsets[FIELD_COUNT], sizes[TYPE_COUNT];
        uint64_t variables[VARIABLE_COUNT];
        GArray *routines;
} Layout;

/* exports holds run-time addresses. Returns -EAGAIN if it is too early to tell, and -EPROTONOSUPPORT for an
 * unknown version or layout. The version is set whenever it was found. */
int layout_read(Layout *layout, Target *target, const uint64_t exports[EXPORT_COUNT]);
void layout_clear(Layout *layout);

/* From a copy of the struct, which must reach as far as the field. */
uint64_t layout_get(const Layout *layout, const uint8_t *bytes, JvmField field);

/* Each gives 0 for what cannot be read. */
uint64_t layout_fetch(const Layout *layout, Target *target, uint64_t address, JvmField field);
uint64_t layout_variable(const Layout *layout, Target *target, JvmVariable variable);

/* A C string, cut to fit. One that cannot be read is empty. */
void jvm_read_string(Target *target, uint64_t address, char *buffer, size_t size);

/* Reads the variable-length numbers of the JVM's debug information. Past the end, it gives zeroes. */
typedef struct NumberStream {
        const uint8_t *next, *end;
        unsigned version;
        bool overrun;
} NumberStream;

uint8_t number_stream_byte(NumberStream *stream);
uint32_t number_stream_unsigned(NumberStream *stream);
uint32_t number_stream_signed(NumberStream *stream); /* in two's complement */
