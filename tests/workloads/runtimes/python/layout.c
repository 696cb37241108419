/* Holds perfd's offsets against the headers of the Python that it is compiled for. */

#define Py_BUILD_CORE
#include <Python.h>

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#include "daemon/runtimes/python/layouts.c"

static int n_wrong;

#define CHECK(ours, theirs)                                                                                 \
        if ((size_t) (ours) != (size_t) (theirs))                                                           \
        n_wrong += printf("%s is %zu, not %zu\n", #ours, (size_t) (theirs), (size_t) (ours)) > 0

static unsigned state_of(PyASCIIObject string) {
        return *(unsigned *) &string.state;
}

static void check_constants(void) {
        CHECK(PYTHON_OBJECT_TYPE, offsetof(PyObject, ob_type));
        CHECK(PYTHON_TYPE_BASIC_SIZE, offsetof(PyTypeObject, tp_basicsize));
        CHECK(PYTHON_TYPE_BASIC_SIZE + 8, offsetof(PyTypeObject, tp_itemsize));
        CHECK(PYTHON_BYTES_SIZE, offsetof(PyVarObject, ob_size));
        CHECK(PYTHON_BYTES_DATA, offsetof(PyBytesObject, ob_sval));
        CHECK(PYTHON_STRING_LENGTH, offsetof(PyASCIIObject, length));
        CHECK(PYTHON_STRING_STATE, offsetof(PyASCIIObject, state));
        CHECK(PYTHON_STRING_WIDTH(state_of((PyASCIIObject){ .state.kind = PyUnicode_4BYTE_KIND })), 4);
        CHECK(PYTHON_STRING_COMPACT, state_of((PyASCIIObject){ .state.compact = 1 }));
        CHECK(PYTHON_STRING_ASCII, state_of((PyASCIIObject){ .state.ascii = 1 }));
        CHECK(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
        CHECK(PYTHON_INSTRUCTION_SIZE, sizeof(_Py_CODEUNIT));
}

static void check_release(const PythonLayout *layout) {
        CHECK(layout->has_offset_table, PY_MINOR_VERSION >= 13);
        CHECK(layout->has_c_frames, PY_MINOR_VERSION < 13);
#if PY_MINOR_VERSION < 13
        CHECK(layout->first_interpreter, offsetof(_PyRuntimeState, interpreters.head));
        CHECK(layout->next_interpreter, offsetof(PyInterpreterState, next));
        CHECK(layout->first_thread, offsetof(PyInterpreterState, threads.head));
        CHECK(layout->thread_frame, offsetof(PyThreadState, cframe));
        CHECK(layout->c_frame_current, offsetof(_PyCFrame, current_frame));
        CHECK(layout->c_frame_previous, offsetof(_PyCFrame, previous));
        CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_code));
        CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
        CHECK(layout->first_interpreter,
              offsetof(_PyRuntimeState, debug_offsets.runtime_state.interpreters_head));
        CHECK(layout->next_interpreter, offsetof(_PyRuntimeState, debug_offsets.interpreter_state.next));
        CHECK(layout->first_thread, offsetof(_PyRuntimeState, debug_offsets.interpreter_state.threads_head));
        CHECK(layout->thread_frame, offsetof(PyThreadState, current_frame));
        CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_executable));
        CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION > 11
        CHECK(PYTHON_OWNED_BY_C_STACK, FRAME_OWNED_BY_CSTACK);
#endif
}

int main(void) {
        const PythonLayout *layout = python_layout_of(PY_VERSION_HEX);

        check_constants();
        check_release(layout);
        CHECK(layout->next_thread, offsetof(PyThreadState, next));
        CHECK(layout->thread_id, offsetof(PyThreadState, thread_id));
        CHECK(layout->frame_previous, offsetof(_PyInterpreterFrame, previous));
        CHECK(layout->frame_owner, offsetof(_PyInterpreterFrame, owner));
        CHECK(layout->code_first_line, offsetof(PyCodeObject, co_firstlineno));
        CHECK(layout->code_file, offsetof(PyCodeObject, co_filename));
        CHECK(layout->code_name, offsetof(PyCodeObject, co_qualname));
        CHECK(layout->code_lines, offsetof(PyCodeObject, co_linetable));
        CHECK(layout->code_first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
        CHECK(layout->code_instructions, offsetof(PyCodeObject, co_code_adaptive));
        CHECK(layout->ascii_size, sizeof(PyASCIIObject));
        CHECK(layout->compact_size, sizeof(PyCompactUnicodeObject));
        return n_wrong;
}
