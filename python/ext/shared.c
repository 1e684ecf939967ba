/* What the launch path takes from Python: names, helper functions and the current settings. */
#include "python/ext/launch.h"

extern char **environ;

TlyPyShared tly_py;

bool tly_py_prepare(void) {
    if (tly_py.current_settings) return true;
#define INTERN(name) \
    if (!(tly_py.names.name = PyUnicode_InternFromString(#name))) return false;
#define IMPORT(name) \
    if (!(tly_py.name = tly_py_import("tilery.runtime._arguments", #name))) return false;
    TLY_PY_NAMES(INTERN)
    TLY_PY_HELPERS(IMPORT)
#undef INTERN
#undef IMPORT
    tly_py.current_settings = tly_py_import("tilery._settings", "current");
    return tly_py.current_settings != NULL;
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

bool tly_py_settings(TlyPySettings *settings) {
    enum { COMPILE_KEY, THREADS, ISA, LENIENT_READS, UNOPTIMIZED, OUTER_GRID_LIMIT, HOOKED };
    PyObject *fields = PyObject_CallNoArgs(tly_py.current_settings);
    if (!fields) return false;
    PyObject *isa = PyTuple_GetItem(fields, ISA);
    *settings = (TlyPySettings){
        .owner = fields,
        .compile_key = PyTuple_GetItem(fields, COMPILE_KEY),
        .isa = isa == Py_None ? NULL : PyUnicode_AsUTF8AndSize(isa, NULL),
        .threads = (uint32_t)PyLong_AsLong(PyTuple_GetItem(fields, THREADS)),
        .outer_grid_limit = (uint32_t)PyLong_AsLong(PyTuple_GetItem(fields, OUTER_GRID_LIMIT)),
        .lenient_reads = PyTuple_GetItem(fields, LENIENT_READS) == Py_True,
        .unoptimized = PyTuple_GetItem(fields, UNOPTIMIZED) == Py_True,
        .hooked = PyTuple_GetItem(fields, HOOKED) == Py_True,
    };
    return true;
}

static bool is_setting(const char *entry) {
    return entry[0] == 'T' && (strncmp(entry, "TILERY_", 7) == 0 || strncmp(entry, "TRITON_", 7) == 0);
}

/* One pass in C costs less than a single look-up in os.environ. */
static PyObject *environment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *entries = PyBytes_FromStringAndSize(NULL, 0);
    for (char **entry = environ; entries && entry && *entry; entry++)
        if (is_setting(*entry))
            PyBytes_ConcatAndDel(&entries, PyBytes_FromStringAndSize(*entry, (Py_ssize_t)strlen(*entry) + 1));
    return entries;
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
    {"environment", environment, METH_NOARGS, "The TILERY_ and TRITON_ variables, as bytes to compare."},
    {"supported_isas", supported_isas, METH_NOARGS, "The instruction sets that this machine can run, best first."},
    {NULL},
};

int tly_py_shared_init(PyObject *extension) {
    if (PyModule_AddStringConstant(extension, "version", TLY_VERSION) < 0) return -1;
    return PyModule_AddFunctions(extension, functions);
}
