/* What the launch path takes from Python: names, helper functions and the current settings. */
#include "python/ext/launch.h"

#include <dlfcn.h>

extern char **environ;

TlyPyShared tly_py;

bool tly_py_prepare(void) {
    if (tly_py.refresh_settings) return true;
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
           (tly_py.refresh_settings = tly_py_import("tilery._settings", "refresh"));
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

static bool is_setting(const char *entry) {
    return entry[0] == 'T' && (strncmp(entry, "TILERY_", 7) == 0 || strncmp(entry, "TRITON_", 7) == 0);
}

static bool environment_equals(PyObject *bytes) {
    char *next;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &next, &size) < 0) return false;
    const char *end = next + size;
    for (char **entry = environ; entry && *entry; entry++) {
        if (!is_setting(*entry)) continue;
        if (next == end || strcmp(*entry, next) != 0) return false;
        next += strlen(next) + 1;
    }
    return next == end;
}

/* A scope remembers its settings, after the things that they were made from. */
static PyObject *current_fields(void) {
    enum { ENVIRONMENT, REVISION, RUNTIME, LANGUAGE, FIELDS };
    PyObject *scope = PyObject_CallNoArgs(tly_py.current_scope);
    PyObject *known = scope ? PyObject_GetAttr(scope, tly_py.names.remembered) : NULL;
    Py_XDECREF(scope);
    if (!known) return NULL;
    bool holds = known != Py_None &&
                 PyTuple_GetItem(known, REVISION) == PyDict_GetItemWithError(tly_py.knobs, tly_py.names._revision) &&
                 PyTuple_GetItem(known, RUNTIME) == PyDict_GetItemWithError(tly_py.knobs, tly_py.names.runtime) &&
                 PyTuple_GetItem(known, LANGUAGE) == PyDict_GetItemWithError(tly_py.knobs, tly_py.names.language) &&
                 environment_equals(PyTuple_GetItem(known, ENVIRONMENT));
    PyObject *fields = holds ? Py_NewRef(PyTuple_GetItem(known, FIELDS)) : PyObject_CallNoArgs(tly_py.refresh_settings);
    Py_DECREF(known);
    return fields;
}

bool tly_py_settings(TlyPySettings *settings) {
    enum {
        COMPILE_KEY,
        THREADS,
        ISA,
        LENIENT_READS,
        UNOPTIMIZED,
        OUTER_GRID_LIMIT,
        HOOKED,
        DENSE,
        KEEPS_TO_HOST,
        OFFLOADS,
        SANITIZE,
        POST_MORTEM
    };
    PyObject *fields = current_fields();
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
        .dense = PyTuple_GetItem(fields, DENSE) == Py_True,
        .keeps_to_host = PyTuple_GetItem(fields, KEEPS_TO_HOST) == Py_True,
        .offloads = PyTuple_GetItem(fields, OFFLOADS) == Py_True,
        .sanitize = PyTuple_GetItem(fields, SANITIZE) == Py_True,
        .post_mortem = PyTuple_GetItem(fields, POST_MORTEM) == Py_True,
    };
    return true;
}

static PyObject *current_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return tly_py_prepare() ? current_fields() : NULL;
}

static PyObject *core_path(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    Dl_info found;
    if (!dladdr((void *)tly_kernel_launch, &found)) return PyErr_Format(PyExc_OSError, "cannot locate libtilery");
    return PyUnicode_DecodeFSDefault(found.dli_fname);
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
    {"core_path", core_path, METH_NOARGS, "The file that libtilery was loaded from."},
    {"current_settings", current_settings, METH_NOARGS, "The Settings that a launch would have now."},
    {"environment", environment, METH_NOARGS, "The TILERY_ and TRITON_ variables, as bytes to compare."},
    {"supported_isas", supported_isas, METH_NOARGS, "The instruction sets that this machine can run, best first."},
    {NULL},
};

int tly_py_shared_init(PyObject *extension) {
    if (PyModule_AddStringConstant(extension, "version", TLY_VERSION) < 0) return -1;
    return PyModule_AddFunctions(extension, functions);
}
