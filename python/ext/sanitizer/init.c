/* The sanitizer's functions in the extension module. */
#include "python/ext/ext.h"

#include <stdlib.h>
#include <unistd.h>

#include "interp/checkers/sanitizer.h"

static PyObject *finding_kinds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *names = PyTuple_New(TLY_FINDING_KINDS);
    for (int kind = 0; names && kind < TLY_FINDING_KINDS; kind++) {
        PyObject *name = PyUnicode_FromString(tly_finding_name((TlyFindingKind)kind));
        if (!name || PyTuple_SetItem(names, kind, name) < 0) Py_CLEAR(names);
    }
    return names;
}

static pid_t failed_process; /* a forked child inherits the handler, but not the findings */

/* Python has no way to change its exit status from an exit handler. This runs once it has shut down in full, with
 * every handler run and every file closed, when all that is left is to return from main. */
static void set_exit_status(void) {
    if (getpid() == failed_process) exit(EXIT_FAILURE);
}

static PyObject *fail_at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!failed_process && Py_AtExit(set_exit_status) < 0)
        return PyErr_Format(PyExc_RuntimeError, "the sanitizer has findings, and cannot set the exit status");
    failed_process = getpid();
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"finding_kinds", finding_kinds, METH_NOARGS, "The names of the sanitizer's kinds of finding."},
    {"fail_at_exit", fail_at_exit, METH_NOARGS, "Makes this process's exit status 1."},
    {NULL},
};

int tly_py_sanitizer_init(PyObject *extension) { return PyModule_AddFunctions(extension, functions); }
