/* Turns a TlyError into a Python exception. tilery._diagnostics picks the class and shows the source. */
#include "python/ext/ext.h"

static const char *const kind_names[] = {
    [TLY_OK] = "program",
    [TLY_ERROR_PROGRAM] = "program",
    [TLY_ERROR_LIMIT] = "limit",
    [TLY_ERROR_ARGUMENT] = "argument",
    [TLY_ERROR_BOUNDS] = "bounds",
    [TLY_ERROR_ASSERT] = "assert",
    [TLY_ERROR_INTERRUPTED] = "interrupted",
    [TLY_ERROR_MEMORY] = "memory",
};

/* A message may have been cut in the middle of a character. */
static PyObject *decode(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

/* (file, line, column, function) for each call, innermost first. */
static PyObject *call_chain(const TlyLoc *loc) {
    PyObject *chain = PyList_New(0);
    for (; chain && loc; loc = loc->caller) {
        PyObject *frame = Py_BuildValue("(NIIN)", PyUnicode_DecodeFSDefault(loc->file ? loc->file : "<unknown>"),
                                        loc->line, loc->column, decode(loc->function));
        if (!frame || PyList_Append(chain, frame) < 0) Py_CLEAR(chain);
        Py_XDECREF(frame);
    }
    return chain;
}

PyObject *tly_py_exception(const TlyError *error) {
    PyObject *describe = tly_py_import("tilery._diagnostics", "exception");
    if (!describe) return NULL;
    PyObject *exception = PyObject_CallFunction(describe, "sNN", kind_names[error->kind], decode(error->message),
                                                call_chain(error->loc));
    Py_DECREF(describe);
    return exception;
}

PyObject *tly_py_raise(const TlyError *error) {
    PyObject *exception = tly_py_exception(error);
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}
