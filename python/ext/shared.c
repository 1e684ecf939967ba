/* What the launch path takes from Python: names and helper functions. */
#include "python/ext/launch.h"

#include <dlfcn.h>

TlyPyShared tly_py;

bool tly_py_prepare(void) {
    if (tly_py.gather_settings) return true;
#define INTERN(name) \
    if (!(tly_py.names.name = PyUnicode_InternFromString(#name))) return false;
#define HELPER(name) \
    if (!(tly_py.name = tly_py_import("tilery.runtime._arguments", #name))) return false;
#define PLACER(name) \
    if (!(tly_py.name = tly_py_import("tilery.runtime._placement", #name))) return false;
    TLY_PY_NAMES(INTERN)
    TLY_PY_HELPERS(HELPER)
    TLY_PY_PLACERS(PLACER)
#undef INTERN
#undef HELPER
#undef PLACER
    return (tly_py.plain_run = tly_py_import("tilery.runtime.jit", "_plain_run")) &&
           (tly_py.knobs = tly_py_import("tilery.knobs", "__dict__")) &&
           (tly_py.current_scope = tly_py_import("tilery._settings", "current_scope")) &&
           (tly_py.gather_settings = tly_py_import("tilery._settings", "gather"));
}

PyObject *tly_py_lookup(PyObject *table, PyObject *key) {
    PyObject *found = PyDict_Check(table) ? PyDict_GetItemWithError(table, key) : NULL;
    if (found) return Py_NewRef(found);
    return PyErr_Occurred() ? NULL : PyObject_GetItem(table, key);
}

bool tly_py_blame(PyObject *kernel_name, PyObject *argument) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyObject *args =
        Py_BuildValue("(N)", PyUnicode_FromFormat("%S, argument %R: %S", kernel_name, argument, exception));
    if (args) PyObject_SetAttrString(exception, "args", args);
    Py_XDECREF(args);
    PyErr_Restore(type, exception, traceback);
    return false;
}

static PyObject *core_path(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    Dl_info found;
    if (!dladdr((void *)tly_kernel_launch, &found)) return PyErr_Format(PyExc_OSError, "cannot locate libtilery");
    return PyUnicode_DecodeFSDefault(found.dli_fname);
}

static PyObject *supported_isas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *names = PyList_New(0);
    for (unsigned i = 0; names && tly_supported_isa(i); i++) {
        PyObject *name = PyUnicode_FromString(tly_supported_isa(i));
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyMethodDef functions[] = {
    {"core_path", core_path, METH_NOARGS, "The file that libtilery was loaded from."},
    {"supported_isas", supported_isas, METH_NOARGS, "The instruction sets that this machine can run, best first."},
    {NULL},
};

int tly_py_shared_init(PyObject *extension) {
    if (PyModule_AddStringConstant(extension, "version", TLY_VERSION) < 0) return -1;
    return PyModule_AddFunctions(extension, functions);
}
