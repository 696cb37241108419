/* A C extension that calls back into Python, and that spins without the GIL. */

#include <Python.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void sandwich_work(void) {
        for (int i = 0; i < 100000000; i++)
                sink++;
}

static PyObject *sandwich_spin(PyObject *module, PyObject *none) {
        PyEval_SaveThread();
        for (;;)
                sandwich_work();
}

static PyObject *sandwich_call(PyObject *module, PyObject *callback) {
        PyObject *result = PyObject_CallNoArgs(callback);

        sink++;
        return result;
}

static PyMethodDef methods[] = { { "spin", sandwich_spin, METH_NOARGS },
                                 { "call", sandwich_call, METH_O },
                                 {} };
static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "sandwich", .m_methods = methods };

PyMODINIT_FUNC PyInit_sandwich(void) {
        return PyModuleDef_Init(&definition);
}
