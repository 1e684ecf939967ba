#include "python/ext/launch.h"

bool tly_py_sanitize(TlyKernel *kernel, TlyLaunch *launch, PyObject *Py_UNUSED(name), PyObject *Py_UNUSED(labels),
                     const TlyPyLeaves *Py_UNUSED(leaves)) {
    return tly_py_host_launch(kernel, launch);
}

int tly_py_sanitizer_init(PyObject *Py_UNUSED(extension)) { return 0; }
