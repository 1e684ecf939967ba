/* The settings of a launch. Each scope remembers them, ready to use, with the things that they were made from. */
#include "python/ext/launch.h"

extern char **environ;

typedef struct {
    TlyPySettings settings;
    PyObject *knobs[3]; /* as `knob` gives them */
    size_t count;
    char *environment[]; /* `count` entries, as keep_entry gave them */
} Remembered;

#ifdef __GLIBC__
/* glibc never edits or frees an entry, so its address tells it from any other, and its text need not be touched. */
static char *keep_entry(char *entry) { return entry; }
static bool is_same_entry(const char *entry, const char *kept) { return entry == kept; }
static void drop_entry(char *Py_UNUSED(kept)) {}
#else
static char *keep_entry(char *entry) { return strdup(entry); }
static bool is_same_entry(const char *entry, const char *kept) { return entry && kept && strcmp(entry, kept) == 0; }
static void drop_entry(char *kept) { free(kept); }
#endif

static PyObject *knob(size_t index) {
    PyObject *names[] = {tly_py.names._revision, tly_py.names.runtime, tly_py.names.language};
    return PyDict_GetItemWithError(tly_py.knobs, names[index]);
}

static bool still_holds(const Remembered *known) {
    for (size_t i = 0; i < TLY_COUNT(known->knobs); i++)
        if (known->knobs[i] != knob(i)) return false;
    if (!environ) return !known->count;
    for (size_t i = 0; i < known->count; i++)
        if (!is_same_entry(environ[i], known->environment[i])) return false;
    return !environ[known->count];
}

static void forget(PyObject *capsule) {
    Remembered *known = PyCapsule_GetPointer(capsule, NULL);
    for (size_t i = 0; i < TLY_COUNT(known->knobs); i++) Py_XDECREF(known->knobs[i]);
    for (size_t i = 0; i < known->count; i++) drop_entry(known->environment[i]);
    Py_XDECREF(known->settings.owner);
    PyMem_Free(known);
}

/* Takes over the reference to `fields`, a tilery._settings.Settings. */
static void read_fields(PyObject *fields, TlyPySettings *settings) {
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
}

/* The sources are noted first, so that a change made while the settings are gathered is seen next time. */
static PyObject *remember(PyObject *scope) {
    size_t count = 0;
    while (environ && environ[count]) count++;
    Remembered *known = PyMem_Calloc(1, sizeof *known + count * sizeof(char *));
    if (!known) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(known, NULL, forget);
    if (!capsule) {
        PyMem_Free(known);
        return NULL;
    }
    for (size_t i = 0; i < TLY_COUNT(known->knobs); i++) known->knobs[i] = Py_XNewRef(knob(i));
    for (; known->count < count; known->count++) known->environment[known->count] = keep_entry(environ[known->count]);
    PyObject *fields = PyObject_CallNoArgs(tly_py.gather_settings);
    if (fields) read_fields(fields, &known->settings);
    if (!fields || PyObject_SetAttr(scope, tly_py.names.remembered, capsule) < 0) Py_CLEAR(capsule);
    return capsule;
}

bool tly_py_settings(TlyPySettings *settings) {
    PyObject *scope = PyObject_CallNoArgs(tly_py.current_scope);
    PyObject *capsule = scope ? PyObject_GetAttr(scope, tly_py.names.remembered) : NULL;
    if (capsule && (capsule == Py_None || !still_holds(PyCapsule_GetPointer(capsule, NULL)))) {
        Py_DECREF(capsule);
        capsule = remember(scope);
    }
    Py_XDECREF(scope);
    if (!capsule) return false;
    *settings = ((const Remembered *)PyCapsule_GetPointer(capsule, NULL))->settings;
    Py_INCREF(settings->owner);
    Py_DECREF(capsule);
    return true;
}

static PyObject *current_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    TlyPySettings settings;
    return tly_py_prepare() && tly_py_settings(&settings) ? settings.owner : NULL;
}

static PyMethodDef functions[] = {
    {"current_settings", current_settings, METH_NOARGS, "The Settings that a launch would have now."},
    {NULL},
};

int tly_py_settings_init(PyObject *extension) { return PyModule_AddFunctions(extension, functions); }
