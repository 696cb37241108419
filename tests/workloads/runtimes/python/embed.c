/* Python as a library. The program has a copy of PyCode_Type of its own, as many that embed it do. */

#include <Python.h>

int main(int argc, char *argv[]) {
        int status = Py_BytesMain(argc, argv);

        return status + (PyCode_Type.tp_itemsize == 0);
}
