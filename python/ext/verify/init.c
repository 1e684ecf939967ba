#include "python/ext/ext.h"

int tly_py_verify_init(PyObject *Py_UNUSED(extension)) { return 0; }
