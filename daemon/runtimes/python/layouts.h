/* The releases of CPython that are known. */
#pragma once

#include "daemon/runtimes/python/abi.h"

/* For a value of Py_Version. NULL if it is not known. */
const PythonLayout *python_layout_of(unsigned long version);
