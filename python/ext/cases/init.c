#include "python/ext/ext.h"

int tly_py_cases_init(PyObject *Py_UNUSED(extension)) { return 0; }
